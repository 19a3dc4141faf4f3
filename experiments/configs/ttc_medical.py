"""Daily vital signs with clinical notes, from a directory of `patient_N.csv` files that you supply.

Run `python -m experiments.run --config=configs/ttc_medical.py --config.data.series=DIRECTORY`.
The data derives from MIMIC-III and may not be passed on, so it is never downloaded, and this
config has run only on a synthetic files. Stays are short, so each patient is in one split.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("ttc_medical", "", (12, 24, 36, 48))
    config.data.targets = "Respiratory_Rate,Heart_Rate,SaO2,FiO2"
    config.data.split_by_series = True
    return config
