"""The entry point of `spectf` and `python -m spectf_jax`."""

import gc

from spectf_jax.errors import exit_on_interrupt


def main() -> None:
    """Runs the command. Excluding imported modules from garbage collection shortens it by 10%."""
    gc.disable()
    with exit_on_interrupt():
        from spectf_jax.cli.main import main as run_command

    gc.freeze()
    gc.enable()
    run_command()


if __name__ == "__main__":
    main()
