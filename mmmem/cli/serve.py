import logging
import re

from mmmem.cli import options
from mmmem.cli.groups import Writing
from mmmem.cli.serving import Serving
from mmmem.errors import InputError

log = logging.getLogger(__name__)


def serve(
    target: options.Target,
    serving: Serving,
    writing: Writing,
) -> None:
    """Serve the page and the HTTP API for a stored memory, or for a new one."""
    if re.match(r"\w{3,}:[/\\]", str(target)):
        raise InputError("serve takes a memory or a video; for an address, use mmmem watch")
    with serving.listening() as listener:
        opening = writing.arguments()
        if target.is_file():
            from mmmem.targets import open_target

            with open_target(target, **opening) as memory:
                target = memory.store.database.folder or target
            opening["only_reads"] = True
        elif not target.exists():
            log.info("%s does not exist, so a new memory begins there", target)
        serving.run_until_stopped(listener, target, None, opening)
