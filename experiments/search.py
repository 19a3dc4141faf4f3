"""Tunes a config's SpecTF settings: `python -m experiments.search --config=configs/energy.py`."""

from pathlib import Path

from absl import flags

from experiments.runner import command, tuning

_CONFIG = command.define_config_flag()
_WORKDIR = flags.DEFINE_string("workdir", "runs/search", "Output directory for the trials.")


def main() -> None:
    """Runs the search, and prints the statement that applies its result in a config file."""
    config = _CONFIG.value
    settings = tuning.search_settings(config, Path(_WORKDIR.value) / config.dataset)
    arguments = "".join(f", {name}={value}" for name, value in settings.items())
    print(f"return base.apply_tuned_settings(config{arguments})")


if __name__ == "__main__":
    command.run_main(main)
