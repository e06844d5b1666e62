"""Write dashboards/stream-nb.json: `python config/grafana/build_dashboard.py`.

Counters belong to one process, so they are summed before any division. Gauges of the model and its drift
window are the same in every process, so they take the maximum. Lag is the one gauge that adds up.
"""

import json
from pathlib import Path
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

TARGET = Path(__file__).parent / "dashboards" / "stream-nb.json"
SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")


def series(name, match=""):
    return f'stream_nb_{name}{{model="$model"{match and "," + match}}}'


def shared(name, by="", match=""):
    return f"max by ({by}) ({series(name, match)})"


def rate(name, by="", match=""):
    return f"sum by ({by}) (rate({series(name, match)}[$__rate_interval]))"


def shares(name, by="label"):
    return f"{rate(name, by)} / scalar({rate(name)})"


def quantiles(name):
    buckets = rate(f"{name}_duration_seconds_bucket", "le")
    return {f"{name} p{percent}": f"histogram_quantile(0.{percent}, {buckets})" for percent in (50, 99)}


def thresholds(*steps):
    levels = [models.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(levels)


def fill(panel, title, description, unit, queries, instant):
    for ref, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(ref).datasource(SOURCE).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def figure(title, description, unit, expression):
    panel = stat.Panel().span(3).height(4).graph_mode(styles.BigValueGraphMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return fill(
        panel.thresholds(thresholds((None, "text"))), title, description, unit, {title: expression}, True
    )


def state(title, description, expression, good, bad):
    words = {"0": models.ValueMappingResult(text=good), "1": models.ValueMappingResult(text=bad)}
    panel = figure(title, description, "none", expression).mappings([models.ValueMap(options=words)])
    return panel.thresholds(thresholds((None, "green"), (1, "red")))


def alarm(title, signal):
    about = "Also shows no alarm while there is too little data to test."
    return state(title, about, shared("drift_active", match=f'signal="{signal}"'), "no alarm", "drift")


def graph(title, description, unit, queries):
    panel = timeseries.Panel().span(8).height(8).min(0).fill_opacity(8)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
    return fill(panel, title, description, unit, queries, False)


def by_class(title, description, expression):
    return graph(title, description, "percentunit", {"{{label}}": expression})


def now():
    return [
        alarm("Class ratios", "class_ratio"),
        alarm("Unknown words", "oov"),
        alarm("Error rate", "error"),
        state(
            "Store", "Down if any process cannot reach it.", f"1 - min({series('store_up')})", "up", "down"
        ),
        figure("Tagged", "Messages a second, over all processes.", "short", rate("predictions_total")),
        figure("Accuracy", "Over recently labelled messages.", "percentunit", shared("live_accuracy")),
        figure("Vocabulary", "Distinct tokens in the model.", "short", shared("vocabulary_size")),
        figure(
            *("Last commit", "Time since the model changed.", "s"),
            f"time() - {shared('last_commit_timestamp_seconds')}",
        ),
    ]


def drift():
    def ratio(source):
        return shared("class_ratio", "label", f'source="{source}"')

    line = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
    scores = {"{{signal}}": shared("drift_score", "signal")}
    oov = {
        "all traffic": f"{rate('oov_tokens_total')} / {rate('tokens_total')}",
        "drift window": shared("oov_rate"),
    }
    moved = {"{{label}}": f"{ratio('predicted')} - {ratio('reference')}"}
    return [
        graph("Drift score", "An alarm begins at 1.", "none", scores)
        .thresholds(thresholds((None, "green"), (1, "red")))
        .thresholds_style(line),
        by_class("Predicted classes", "Shares of all tagged messages.", shares("predictions_total")),
        graph("Unknown words", "Share of tokens that the model does not know.", "percentunit", oov),
        graph(
            "Change from the reference", "A class's share now, less its share then.", "percentunit", moved
        ).min(None),
        by_class("Labelled classes", "Shares of recent feedback.", ratio("labelled")),
        by_class("Trained classes", "Shares of the model's documents.", ratio("trained")),
    ]


def decisions():
    statuses = {"{{status}}": shares("statuses_total", "status")}
    precision = {
        "{{source}}": shared("ok_precision", "source"),
        "target": f"min({series('target_precision')})",
    }
    judged = {"{{source}}": shared("ok_judged", "source")}
    about = "Trust the random sample: other labelled messages may be biased."
    return [
        graph("Statuses", "Shares of all predictions. Only ok ones need no review.", "percentunit", statuses),
        graph("Precision of ok answers", about, "percentunit", precision).min(None).max(1),
        graph("Judged ok answers", "The number of labels behind that precision.", "short", judged),
    ]


def quality():
    about = "Over recently labelled messages, which may be a biased sample."
    accuracy = {
        "labelled": shared("live_accuracy"),
        "sample": shared("sample_accuracy"),
        "estimated": shared("estimated_accuracy"),
    }
    sources = "Labelled messages may be biased, and the random sample is not."
    estimate = "The estimate is the mean confidence, which flatters on unfamiliar traffic."
    return [
        graph("Accuracy", f"{sources} {estimate}", "percentunit", accuracy).max(1),
        by_class("Precision", about, shared("live_precision", "label")).max(1),
        by_class("Recall", about, shared("live_recall", "label")).max(1),
    ]


def pipeline():
    records = {"{{job}} {{outcome}}": rate("records_total", "job, outcome")}
    lag = {"{{job}}": f"sum by (job) ({series('consumer_lag')})"}
    hits, misses = rate("cache_hits_total"), rate("cache_misses_total")
    age = {"age": shared("ledger_oldest_age_seconds")}
    return [
        graph("Records", "A second, by what became of them.", "short", records),
        graph("Consumer lag", "Messages waiting in Kafka.", "short", lag),
        graph("Rejects", "A second, by reason.", "short", {"{{reason}}": rate("rejected_total", "reason")}),
        graph("Batch time", "Time to tag or learn one batch.", "s", quantiles("tag") | quantiles("learn")),
        graph(
            "Cache hits",
            "Rows not fetched from the store.",
            "percentunit",
            {"hits": f"{hits} / ({hits} + {misses})"},
        ),
        graph("Oldest ledger entry", "Corrections for older records come too late.", "s", age),
    ]


def fleet():
    """For processes with many models. The model selector does not apply."""

    def total(name, by):
        return f"sum by ({by}) (rate(stream_nb_fleet_{name}[$__rate_interval]))"

    busiest = "topk(10, sum by (model) (rate(stream_nb_records_total[$__rate_interval])))"
    alarms = "max by (model) (stream_nb_drift_active)"
    models = "sum by (job, state) (stream_nb_fleet_models)"
    return [
        graph(
            "All records",
            "A second.",
            "short",
            {"{{job}} {{outcome}}": total("records_total", "job, outcome")},
        ),
        graph(
            "All statuses",
            "Predictions a second.",
            "short",
            {"{{status}}": total("statuses_total", "status")},
        ),
        graph(
            "All rejects", "A second, by reason.", "short", {"{{reason}}": total("rejected_total", "reason")}
        ),
        graph(
            "Models", "Those that processes have open, and in alarm.", "short", {"{{job}} {{state}}": models}
        ),
        graph("Busiest models", "Records a second.", "short", {"{{model}}": busiest}),
        graph("Models in alarm", "Each process names up to ten.", "none", {"{{model}}": f"{alarms} > 0"}),
    ]


def build():
    model = (
        dashboard.QueryVariable("model")
        .label("Model")
        .datasource(SOURCE)
        .query("label_values(stream_nb_store_up, model)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    board = (
        dashboard.Dashboard("stream-nb")
        .uid("stream-nb")
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(model)
    )
    ids = iter(range(1, 1000))
    for row in (now, drift, decisions, quality, pipeline, fleet):
        board.with_row(dashboard.Row(row.__name__.capitalize()).id(next(ids)))
        for panel in row():
            board.with_panel(panel.id(next(ids)))
    return json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


if __name__ == "__main__":
    TARGET.write_text(build())
