from mmmem.cli import options
from mmmem.cli.output import print_info, print_json


def info(
    target: options.Target,
    preset: options.Preset = None,
    config: options.Config = None,
    assignments: options.Set = None,
    model: options.Model = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Show what a memory holds."""
    chosen = options.chosen_settings(preset, config, assignments, model)

    from mmmem.targets import open_target

    with open_target(target, **chosen, device=device) as memory:
        held = memory.info()
    print_json(held.to_json()) if as_json else print_info(held)
