"""Trains and scores a config: `python -m experiments.run --config=configs/energy.py`."""

import signal
from pathlib import Path

from spectf_jax.errors import exit_on_interrupt

with exit_on_interrupt():
    import jax
    from absl import flags

    from experiments.runner import command, summary

_CONFIG = command.define_config_flag()
_WORKDIR = flags.DEFINE_string(
    "workdir", None, "Output directory for results. Default: under runs/."
)
_DISTRIBUTED = flags.DEFINE_bool(
    "distributed", False, "Join the hosts of a TPU pod or a Slurm job."
)
_COORDINATOR = flags.DEFINE_string("coordinator", None, "Host 0's ADDRESS:PORT, without a cluster.")
_HOSTS = flags.DEFINE_integer("hosts", 1, "With --coordinator: the process count.", lower_bound=1)
_HOST = flags.DEFINE_integer("host", 0, "With --coordinator: this process's index.", lower_bound=0)
_HEARTBEAT_SECONDS = 30


def main() -> None:
    """Initializes any distributed runtime, and runs `--config`."""
    if address := _COORDINATOR.value:
        jax.distributed.initialize(
            address,
            _HOSTS.value,
            _HOST.value,
            coordinator_bind_address=address,  # By default it listens on every interface.
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    elif _DISTRIBUTED.value:
        jax.distributed.initialize(heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
    # JAX's preemption service catches SIGTERM, and leaves stopping to programs that poll it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    summary.run_config(_CONFIG.value, Path(_WORKDIR.value) if _WORKDIR.value else None)


if __name__ == "__main__":
    command.run_main(main)
