"""A minimal Chronos-2 forecast: `python single_series.py SERIES.csv HORIZON`."""

import sys

import pandas as pd
from loading import load_chronos

if __name__ == "__main__":
    series = pd.read_csv(sys.argv[1], parse_dates=["date"]).assign(item_id=0)
    forecast = load_chronos().predict_df(
        series, timestamp_column="date", target="sales", prediction_length=int(sys.argv[2])
    )
    print(forecast.to_csv(index=False))
