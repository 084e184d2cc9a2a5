# Every setting, with its default. Other presets and your own files list only what differs.
name: default

encoder:
  backend: transformers  # or open_clip, or my_file.py:MyEncoder
  model: google/siglip2-base-patch16-224  # a name on the Hugging Face Hub, or a folder
  revision: null  # null takes the one you have; a memory then keeps to it
  precision: auto  # int8 (SigLIP on a CPU), half or fp32; auto takes the fastest
  batch_size: 16  # frames in one call of the model

sampling:
  fps: 1  # frames taken from each second of video; also the rate of an image folder
  chunk_seconds: 16  # stream time between commits
  piece_chunks: 112  # in one piece of a file for --ray: half an hour. The gate starts afresh in each

archive:
  big_seconds: 3600  # with this much new footage, ingest estimates its cost and previews it first
  sketch_seconds: 30  # between the frames of the preview pass; 0 makes none
  index_above: 65536  # keyframes or texts; past this, FAISS picks candidates for exact search
  index_segment: 32768  # of them in one file of that index

# A frame is encoded if it differs from the last encoded one by either measure (0 to 2).
# Of a moving camera, up to four frames between two that are alike are skipped too.
gate:
  frame_change: 0.05  # mean over the image; 0 encodes every frame
  region_change: 0.2  # mean over the most changed region, a seventh of the width and height
  metres: 0  # while a camera with poses is moving, it must also have come this far
  degrees: 55  # or have turned this much
  crops: 0  # regions that differ from a fixed camera's background model and get an embedding

pictures:
  longest_side: 640  # pixels; larger frames are scaled down
  quality: 80  # JPEG quality of keyframes

spatial:
  frames: 8  # length of the FIFO queue

episodic:
  similarity: 0.8  # an embedding whose cosine to the open event's mean is lower starts a new event
  longest_seconds: 60  # so does any embedding that comes this long after the event began

abstract:
  slots: 64  # for each stream, and for the memory as a whole
  policy: neighbour_merge  # a file in mmmem/memory/policies, or my_file.py:name

# The video-LLM's visual tokens or KV blocks, written at ingest. Each method uses some of these.
latent:
  method: null  # a file in mmmem/memory/latent/methods, or my_file.py:MyMemory
  tokens: 1024  # the most that a question reads
  frame_side: 8  # a frame's tokens are pooled to this square as they enter; null leaves them
  slot_side: 8  # and to this when they are consolidated
  recent: 0  # frames in the FIFO
  segment: 16  # frames that are consolidated together
  per_segment: 2  # what is left of them
  slots: 16  # in the long-term tier
  policy: neighbour_merge
  gist_slots: 0  # of one token each, updated by attention
  retrieved: 0  # frames or segments that are fetched for a question
  kv_precision: int8  # of KV blocks on disk; or half

# The graph of places, for streams with poses.
places:
  nodes: 64
  without_poses: false  # also for other streams, by appearance alone
  belief: 0.4  # from 0 to 1; a view with at least this belief is a known place
  radius: 1.5  # metres within which it must also be, if it has a pose
  forget: least_attended  # or oldest
  tokens: false  # adds a row for each node to tokens()
  global_node: false  # one more row, for all that was seen

# Things and the map need depth and poses.
things:
  tokens: 0  # rows in tokens() for the things seen last

map:
  floor: 0  # z of the floor; at 0, it is moved to where depth shows the floor
  height: 1.5  # metres above it in which something is in the way

storage:
  budget: null  # the most bytes that the database may take, such as 50MB
  live_budget: null  # the most for its cameras alone; watch and serve give a new memory 250MB
  max_keyframes: null  # for comparing memories at an equal number of embeddings

captions:
  enabled: true
  prompt: Describe this image in one short sentence.
  max_tokens: 40
  batch_size: 8  # captions written, and committed, together

# What is said and written in files.
words:
  enabled: true
  subtitles: true  # beside the file or in it; with them, speech is not transcribed
  speech: true
  speech_model: openai/whisper-base  # any Whisper model of transformers
  language: null  # a code such as de; null detects it from the speech
  screen: true  # on-screen text, with the extra `ocr`
  screen_seconds: 4  # between readings of moving footage; a slide is read when it changes
  sentence_model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # a mean-pooled BERT

# Detected objects and their tracks.
objects:
  enabled: false  # find them during ingest, and not when they are first asked for
  keyframes_for_a_question: 300  # the most that a question waits for
  detector: facebook/detr-resnet-50  # any object-detection model of transformers
  side: 360  # pixels of a frame's shorter side, for a detector that takes any size
  min_score: 0.9
  same_object: 0.95  # the cosine from which two detections show one object
  proposer: google/owlvit-base-patch32  # finds things in frames with depth; null leaves it to depth

# Following one object.
track:
  model: facebook/dinov2-small  # a DINOv2 model for mmmem's tracker, or a SAM 2 model for its own
  fps: 30  # the most frames that are taken from each second
  patches: 480  # in the window around the object
  frames: 6  # in the working FIFO
  eviction: consolidate  # what leaves the FIFO becomes prototypes; or oldest, or relevance
  prototypes: 512  # patches in the long-term store
  frames_for_a_question: 150  # the most that a question waits for; 0 follows nothing

# An embedding of each second that is not silent, by which taught sounds are found.
sounds:
  enabled: true  # with words.enabled; once a sound is taught, it is on in any case
  model: openai/whisper-base  # any Whisper model of transformers

video_llm:
  # Any image-text-to-text model, a folder, or NAME@URL on an OpenAI-compatible server.
  model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct
  precision: auto  # int8 (SmolVLM2 256M and 500M on a CPU), half or fp32; auto takes the fastest
  cache_megabytes: 256  # disk for the visual tokens of images that it has read
  max_images: 4  # in one request to a server; more are joined into grids
  timeout_seconds: 120  # for which a server may be silent
  retries: 2

# Whether a text matches is calibrated for each encoder. The first three settings overrule that.
# Similarities are cosines, and these values suit SigLIP2.
recall:
  min_text_similarity: null  # below this, a frame never matches a text
  sure_similarity: null  # from this on, it does
  min_lead: null  # the margin over the background texts that the best frame needs
  min_image_similarity: 0.7  # below this, an example image matches nothing
  min_thing_similarity: 0.127  # the same two for the crops that locate searches
  min_thing_image_similarity: 0.8
  min_meaning: 0.5  # the same for a passage of words, by words.sentence_model
  caption_weight: 0.01  # added to the score when a caption or passage has all of the query's words
  join_margin: 0.03  # a hit's moment takes in no stretch that scores further below it than this

# When a thing counts as in view, for alerts and for "When did the van come?"
# "At rest" is a camera that stands still. The thresholds are calibrated, and a value overrules that.
# Its scale is the cosine less its mean for the background texts.
visits:
  min_score: null  # to arrive
  min_score_at_rest: null
  rise: null  # at rest, it must also score this much above the empty view
  slack: null  # to stay, it may score this much less
  rival_margin: null  # a frame that fits a background text better by this margin does not count
  same_thing: 0.85  # it also stays while a crop has this cosine to its last one
  pause_seconds: 8  # out of view for longer than this, it has left
  pause_seconds_at_rest: 1.5  # the same, once the empty view is back

answer:
  read: auto  # the latent tiers if there are any, and else keyframes; or `pictures`, or `attention`
  attention_tokens: 256  # the most that the model gets when it reads by attention
  retrieved_frames: 3  # keyframes shown for a question about something that happened
  recent_frames: 3  # FIFO frames shown for a question about the present; 0 searches instead
  coverage_frames: 8  # frames from the abstract tier for a question about the whole; 0 likewise
  order: true  # find the options, or what follows a scene, for questions that name no other thing
  captions: whole  # when the model also reads the captions of its frames; or always, never
  option_rotations: 2  # orders in which the options are offered; each costs a pass
  min_similarity: 0.05  # an open question that matches less gets "I did not see that."
  min_support: 0.25  # so does one whose premise the model finds less likely in the frames; 0 is off
  min_support_in_doubt: 0.6  # the same, if a search for the premise is not sure of it
  passages: 4  # of words that the model reads; three times as many when no topic is named
  # These two read English words in place of SmolVLM, which invents. Without either, it reads them.
  reranker: cross-encoder/ms-marco-MiniLM-L6-v2  # a BERT that scores a passage for a question
  reader: deepset/tinyroberta-squad2  # a BERT or RoBERTa that marks the answer, or none
  max_tokens: 128

agent:
  method: looking  # a file in mmmem/qa/agents/methods, or my_file.py:MyAgent
  rounds: 1  # the most times that it answers; with 1, `looking` is a plain answer
  confidence: 0.7  # from which it stops
  in_words: false  # the model says how sure it is and what is missing, which takes a large one
  frames: 3  # that a round adds
  characters: 12000  # of captions in one prompt
  calls: 8  # of tools, for one question to a served model that can call them; 0 offers it none
  pictures: 24  # that it sees in those calls
