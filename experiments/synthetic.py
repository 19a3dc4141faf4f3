"""Synthetic data: series with notes that announce level shifts, and a retail order log."""

import dataclasses

import numpy as np
import pandas as pd

# For each theme: locations, then templates for an increase, for a decrease and for no effect.
_THEMES = (
    (
        ("cafe", "kiosk", "canteen"),
        ("A conference is coming to the hall beside the {}.", "A food critic will praise the {}."),
        ("The street outside the {} is to be dug up.", "Offices near the {} will stand empty."),
        ("The {} repainted its sign.", "Someone left a scarf at the {}.", "The {} had its audit."),
    ),
    (
        ("north", "harbour", "valley", "upland"),
        ("A cold spell is forecast for the {} grid.", "A smelter in the {} area plans to restart."),
        ("Mills in the {} area will pause work.", "Mild weather should reach the {} district."),
        ("Meters were read in the {} area.", "The {} depot has a new van.", "{} crews met today."),
    ),
    (
        ("clinic", "ward", "surgery", "hospital", "pharmacy"),
        ("An outbreak is expected to reach the {}.", "The {} will take a closed site's patients."),
        ("A walk-in centre opens soon near the {}.", "The {} is going to cut its opening hours."),
        ("The {} ordered gloves.", "Lifts at the {} were serviced.", "The {} newsletter is out."),
    ),
)

_EVENT_EFFECTS = {"Street festival": 150, "Road closed for repairs": -120, "Chess evening": 0}
_EVENT_RATE = 0.2
_FUTURE_EVENT_STEPS = 26
_ADVISORY_EFFECT = 60

_STORES = {"Harbour": 1.4, "Old Town": 1.0, "Station": 0.7}  # Relative sizes.
_PRODUCTS = {"Coffee": 110, "Tea": 60, "Cocoa": 35, "Biscuits": 80}  # Orders a week.
_EVENT_FACTORS = {"Street festival": 1.5, "Road closed for repairs": 0.65, "Chess evening": 1}
_PROMOTION_RATE = 0.1
_PROMOTION_FACTOR = 1.6
_PLANNED_WEEKS = 8


@dataclasses.dataclass(frozen=True)
class Family:
    """The parameters of a synthetic data set.

    Attributes:
        steps: The row count.
        freq: The pandas frequency of the rows.
        season: Steps in the seasonal cycle.
        theme: The index of the notes' templates.
        delay: Steps from a note to its effect.
        duration: Steps that an effect lasts.
        effect: Its size, in standard deviations of one step's noise. 0 makes text uninformative.
        autocorrelation: Of the noise, at lag 1.
        notice_rate: The fraction of steps whose note has an effect.
    """

    steps: int = 800
    freq: str = "W-MON"
    season: float = 52.18
    theme: int = 0
    delay: int = 5
    duration: int = 5
    effect: float = 4.0
    autocorrelation: float = 0.5
    notice_rate: float = 0.12

    @classmethod
    def from_seed(cls, seed: int, *, has_effect: bool) -> "Family":
        """Returns random parameters. `effect` is 0 unless `has_effect`."""
        rng = np.random.default_rng(seed)
        freq, season = (("W-MON", 52.18), ("D", 7), ("MS", 12))[rng.integers(3)]
        return cls(
            steps=int(rng.integers(500, 1000)),
            freq=freq,
            season=season,
            theme=int(rng.integers(len(_THEMES))),
            delay=int(rng.integers(2, 9)),
            duration=int(rng.integers(2, 11)),
            effect=rng.uniform(3, 6) * has_effect,
            autocorrelation=rng.uniform(0, 0.9),
            notice_rate=rng.uniform(0.07, 0.18),
        )


def generate(family: Family, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the series (`date`, `sales`) and the notes (`date`, `text`)."""
    rng = np.random.default_rng(seed)
    steps = np.arange(family.steps)
    dates = pd.date_range(end="2024-12-31", periods=family.steps, freq=family.freq)
    locations, increases, decreases, neutral = _THEMES[family.theme]
    signs = rng.choice([-1, 1], family.steps) * (rng.random(family.steps) < family.notice_rate)
    notes = [
        (date, str(rng.choice((neutral, increases, decreases)[sign])).format(rng.choice(locations)))
        for date, sign in zip(dates, signs, strict=True)
        if sign or rng.random() < 0.5
    ]
    response = np.repeat([0, family.effect], [family.delay, family.duration])
    noise = np.convolve(rng.normal(size=family.steps), family.autocorrelation ** steps[:100])
    cycle = 3 * np.sin(2 * np.pi * (steps / family.season + rng.random()))
    effects = np.convolve(signs, response)
    sales = 1000 + 20 * (cycle + 0.003 * steps + noise[steps] + effects[steps])
    series = pd.DataFrame({"date": dates, "sales": sales.round(2)})
    return series, pd.DataFrame(notes, columns=["date", "text"])


def with_events(
    series: pd.DataFrame, seed: int, freq: str = Family.freq
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns `series` with event effects added, and past and future events (`date`, `title`)."""
    rng = np.random.default_rng([seed, 1])
    steps = len(series) + _FUTURE_EVENT_STEPS
    dates = pd.date_range(series["date"].iloc[0], periods=steps, freq=freq)
    events = pd.DataFrame({"date": dates[rng.random(steps) < _EVENT_RATE]})
    events["title"] = rng.choice(list(_EVENT_EFFECTS), len(events))
    effects = series["date"].map(events.set_index("date")["title"].map(_EVENT_EFFECTS))
    return series.assign(sales=series["sales"] + effects.fillna(0)), events


def add_advisories(
    series: pd.DataFrame, seed: int, lead_time: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns `series` with level shifts, and notes that precede each by `lead_time` steps."""
    rng = np.random.default_rng([seed, 3])
    signs = rng.choice([-1, 1], len(series))
    words = np.where(signs > 0, "strengthen", "weaken")
    texts = [f"Advisory {row} is out. Demand should {word} soon." for row, word in enumerate(words)]
    effects = pd.Series(_ADVISORY_EFFECT * signs.cumsum(), series.index).shift(
        lead_time, fill_value=0
    )
    return series.assign(sales=series["sales"] + effects), series[["date"]].assign(text=texts)


def order_log(seed: int = 0, weeks: int = 208) -> dict[str, pd.DataFrame]:
    """Returns a retail chain's `orders`, `promotions`, `events` and `adjustments`, by name.

    `orders` has a row for each order and ends on a Sunday. The other tables extend beyond it.
    `adjustments` has one two-week store closure a year earlier, and one in the future.
    """
    rng = np.random.default_rng([seed, 2])
    sundays = pd.date_range(end="2025-02-23", periods=weeks + _PLANNED_WEEKS, freq="W-SUN")
    keys = ["store", "product", "date"]
    grid = pd.MultiIndex.from_product([_STORES, _PRODUCTS, sundays], names=keys).to_frame(False)
    grid["promotion"] = (rng.random(len(grid)) < _PROMOTION_RATE).astype(int)

    events = grid[["store", "date"]].drop_duplicates().sample(frac=_EVENT_RATE, random_state=rng)
    events["title"] = rng.choice(list(_EVENT_FACTORS), len(events))
    titles = grid.merge(events, how="left")["title"]
    events["date"] -= pd.Timedelta(days=1)

    closures = pd.DataFrame(
        {"store": ["Station", "Harbour"], "end_date": sundays[[weeks - 56, weeks + 4]], "set_to": 0}
    )
    closures.insert(1, "date", closures["end_date"] - pd.Timedelta(days=13))
    closures["reason"] = ["Closed by a flood", "Closed for a refit"]
    spans = closures.set_index("store").reindex(grid["store"]).reset_index()
    is_open = ~grid["date"].between(spans["date"], spans["end_date"])

    baseline = grid["store"].map(_STORES) * grid["product"].map(_PRODUCTS)
    season = 1 + 0.2 * np.cos(2 * np.pi * grid["date"].dt.day_of_year / 365)
    lift = _PROMOTION_FACTOR ** grid["promotion"] * titles.map(_EVENT_FACTORS).fillna(1)
    counts = rng.poisson(baseline * season * lift * is_open * (grid["date"] < sundays[weeks]))
    orders = grid.loc[grid.index.repeat(counts)].reset_index(drop=True)
    orders["date"] -= pd.to_timedelta(rng.integers(7, size=len(orders)), unit="D")
    orders["units"] = rng.integers(1, 4, len(orders))
    return {
        "orders": orders.sort_values("date", kind="stable", ignore_index=True),
        "promotions": grid[grid["date"] >= sundays[weeks]].reset_index(drop=True),
        "events": events.sort_values(["date", "store"], ignore_index=True),
        "adjustments": closures,
    }
