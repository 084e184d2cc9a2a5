"""The command that runs an agent in a simulator."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.paths import prepare_folder
from mmmem.io.terminal import busy

log = logging.getLogger(__name__)

_SCENES = Path("data/scene_datasets")


def rollout(
    writing: options.Writing,
    episodes: Annotated[
        int, Option(min=1, max=10_000, metavar="N", help="Each in another house.")
    ] = 1,
    seed: Annotated[
        int, Option(min=0, metavar="S", help="The first house, or episode of Habitat's.")
    ] = 0,
    task: Annotated[
        str, Option(metavar="NAME", help="object, image, multi or questions.")
    ] = "object",
    agent: options.Agent = "retrieval",
    no_memory: Annotated[
        bool, Option("--no-memory", help="Skip the tour, so the agent starts with no memory.")
    ] = False,
    no_video: Annotated[
        bool, Option("--no-video", help="Write only the metrics and memories.")
    ] = False,
    pose_noise: Annotated[float, Option(metavar="X", help="In metres and radians.")] = 0,
    depth_noise: Annotated[float, Option(metavar="X", help="In metres at one metre.")] = 0,
    weights: Annotated[
        Path | None, Option(metavar="DIR", help="A policy that you trained.")
    ] = None,
    habitat: Annotated[
        Path | None,
        Option(metavar="FILE", help="Habitat's ObjectNav episodes, in place of the houses."),
    ] = None,
    scenes: Annotated[Path, Option(metavar="DIR", help="Habitat's scenes.")] = _SCENES,
    habitat_python: Annotated[
        str, Option(metavar="PATH", help="The Python that has habitat-sim.")
    ] = "python3",
    out: options.Results = Path("rollouts"),
    as_json: options.Json = False,
) -> None:
    """Show an agent around a simulated house, then send it back to something that it saw."""
    with busy("Starting"):
        from mmmem.embodied.agents import check_agent, default_preset
        from mmmem.embodied.env import HouseEnv
        from mmmem.embodied.episode import FIGURES
        from mmmem.embodied.habitat import HabitatEnv
        from mmmem.embodied.rollout import Rollout

    writing.preset = writing.preset or (None if writing.config else default_preset(agent))
    settings, device = writing.settings(), writing.device
    check_agent(agent, task, settings)
    if habitat and (task != "object" or pose_noise or depth_noise):
        raise InputError("Habitat has the task object only, without noise; drop those flags")
    env: HabitatEnv | HouseEnv
    if habitat:
        env = HabitatEnv(habitat, scenes, habitat_python)
    else:
        env = HouseEnv(task, None, False, pose_noise, depth_noise)
    with busy("Rolling out"), env:
        folder = prepare_folder(out)
        plan = Rollout(settings, folder, task, agent, not no_memory, not no_video, device, weights)
        summary = plan.run(env, episodes, seed)
    if as_json:
        output.print_json(summary)
    else:
        shown = FIGURES if task == "multi" else FIGURES[:2]
        print(", ".join(f"{name} {summary[name]:.2f}" for name in shown if name in summary))
    last = summary["episodes"][-1]
    saved = last["video"], last["memory"], str(out / "metrics.json")
    log.info("Saved %s", ", ".join(filter(None, saved)))
