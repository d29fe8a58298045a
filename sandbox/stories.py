"""How the sample DAGs end up, and what a right diagnosis says about them."""

from dataclasses import dataclass, field

ADA, BO, CY, DI = (f"{name}@example.com" for name in ("ada", "bo", "cy", "di"))
FAKE_SECRET = "fake-s3cret-Zq81xk"  # In the log of regions.copy.region.

OK, FAILED, UPSTREAM_FAILED = "success", "failed", "upstream_failed"
WAITING, RUNNING = "up_for_reschedule", "running"


@dataclass(frozen=True)
class Settled:
    """The states of a DAG's runs and of each task: oldest run, then lowest map index, first."""

    runs: list[str]
    tasks: dict[str, list[str | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Root:
    """A finding, once `stuck_after` has passed.

    `blocks` holds `dag.task` names, and the bare id of a DAG whose runs are held as a whole.
    """

    dag_id: str | None
    task_id: str | None
    owner: str
    kind: str
    reason: str | None = None
    cause: str | None = None  # A part of the cause's line.
    blocks: set[str] = field(default_factory=set)


@dataclass(frozen=True, kw_only=True)
class Story:
    """One folder of `sandbox/dags`."""

    dags: dict[str, Settled]
    roots: list[Root]
    muted: tuple[str, ...] = ()
    confidential: tuple[str, ...] = ()


STORY = Story(
    dags={
        "ingest": Settled(
            [OK, FAILED],
            {
                "extract": [OK, OK],
                "load": [OK, FAILED],
                "publish": [OK, UPSTREAM_FAILED],
                "rollup__wait_for_load": [OK, UPSTREAM_FAILED],
            },
        ),
        "rollup": Settled(
            [FAILED],
            {
                "wait_for_load": [FAILED],
                "aggregate": [UPSTREAM_FAILED],
                "dashboard__wait_for_aggregate": [UPSTREAM_FAILED],
            },
        ),
        "dashboard": Settled(
            [FAILED], {"wait_for_aggregate": [FAILED], "refresh": [UPSTREAM_FAILED]}
        ),
        "export": Settled([RUNNING], {"wait_for_publish": [WAITING], "upload": [None]}),
        "newsletter": Settled([OK], {"send": [OK]}),
        "forecast": Settled([RUNNING], {"wait_for_load": [WAITING], "predict": [None]}),
        "regions": Settled(
            [FAILED], {"copy.region": [OK, FAILED, OK], "summarize": [UPSTREAM_FAILED]}
        ),
        "scratch": Settled([FAILED], {"experiment": [FAILED]}),
        "private_payroll": Settled([FAILED], {"pay": [FAILED]}),
        "housekeeping": Settled([OK], {"tidy": [OK]}),
    },
    roots=[
        Root(
            "ingest",
            "load",
            ADA,
            "failed",
            cause="KeyError: 'country'",
            blocks={
                "ingest.publish",
                "rollup.wait_for_load",
                "rollup.aggregate",
                "dashboard.wait_for_aggregate",
                "dashboard.refresh",
                "export.wait_for_publish",
                "export.upload",
                "newsletter",
            },
        ),
        Root("forecast", "wait_for_load", CY, "stuck", "no_such_run", blocks={"forecast.predict"}),
        Root(
            "regions",
            "copy.region",
            "mozilla/data-eng",
            "failed",
            cause="permission denied for table orders",
            blocks={"regions.summarize"},
        ),
        Root("private_payroll", "pay", DI, "failed", cause="is negative"),
    ],
    muted=("scratch",),
    confidential=("private_payroll",),
)

TROUBLE = Story(
    dags={
        "ledger": Settled([]),
        "billing": Settled([RUNNING], {"wait_for_ledger": [WAITING], "invoice": [None]}),
        "catalog": Settled([OK], {"prices": ["skipped"]}),
        "strays": Settled(
            [RUNNING], {"wait_for_missing_dag": [WAITING], "wait_for_missing_task": [WAITING]}
        ),
        "shop": Settled([FAILED], {"wait_for_prices": [FAILED], "reprice": [UPSTREAM_FAILED]}),
        "ping": Settled([RUNNING], {"wait_for_pong": [WAITING], "serve": [None]}),
        "pong": Settled([RUNNING], {"wait_for_ping": [WAITING], "serve": [None]}),
        "source": Settled([FAILED], {"tables.orders": [FAILED], "tables.users": [OK]}),
        "watchers": Settled(
            [RUNNING],
            {
                "wait_deferred": ["deferred"],
                "wait_for_group": [FAILED],
                "wait_for_dag": [FAILED],
                "wait_briefly": [FAILED],
            },
        ),
        "impatient": Settled([FAILED], {"wait_for_file": [FAILED], "read_file": [UPSTREAM_FAILED]}),
        "warehouse": Settled([RUNNING], {"crunch": [RUNNING], "vacuum": ["scheduled"]}),
        "sales": Settled([RUNNING], {"wait_for_crunch": [WAITING]}),
        "stock": Settled([RUNNING], {"wait_for_crunch": [WAITING]}),
        "backup": Settled([OK, RUNNING], {"snapshot": [OK, RUNNING]}),
        "flaky": Settled([RUNNING], {"fetch": ["up_for_retry"]}),
        "balances": Settled([FAILED, RUNNING], {"carry_forward": [FAILED, None]}),
        "serial": Settled(
            [RUNNING, "queued"], {"queue_another": [OK, None], "wait_for_file": [WAITING, None]}
        ),
        "nightly": Settled([FAILED], {"wait_for_file": ["skipped"]}),
        "parent": Settled([FAILED], {"run_child": [FAILED], "announce": [UPSTREAM_FAILED]}),
        "child": Settled([FAILED], {"convert": [FAILED]}),
        "next_month": Settled([]),
    },
    roots=[
        Root(
            "billing", "wait_for_ledger", BO, "stuck", "upstream_paused", blocks={"billing.invoice"}
        ),
        Root("strays", "wait_for_missing_dag", CY, "stuck", "no_such_dag"),
        Root("strays", "wait_for_missing_task", CY, "stuck", "no_such_task"),
        Root("shop", "wait_for_prices", DI, "failed", "upstream_skipped", blocks={"shop.reprice"}),
        # A cycle has no first member; the first by name stands for it.
        Root(
            "ping",
            "wait_for_pong",
            BO,
            "stuck",
            "deadlock",
            blocks={"ping.serve", "pong.wait_for_ping", "pong.serve"},
        ),
        Root(
            "source",
            "tables.orders",
            ADA,
            "failed",
            cause="Connection refused",
            blocks={
                "watchers.wait_deferred",
                "watchers.wait_for_group",
                "watchers.wait_for_dag",
                "watchers.wait_briefly",
            },
        ),
        Root(
            "impatient",
            "wait_for_file",
            "airflow",
            "failed",
            cause="timed out",
            blocks={"impatient.read_file"},
        ),
        Root(
            "warehouse",
            "crunch",
            ADA,
            "stuck",
            "upstream_slow",
            blocks={"sales.wait_for_crunch", "stock.wait_for_crunch", "warehouse.vacuum"},
        ),
        Root("backup", "snapshot", DI, "stuck", "hung"),
        Root("flaky", "fetch", BO, "stuck", "retrying", cause="timed out"),
        Root(
            "balances",
            "carry_forward",
            CY,
            "failed",
            cause="opening balance",
            blocks={"balances.carry_forward"},
        ),
        Root("serial", "wait_for_file", DI, "stuck", "still_waiting", blocks={"serial"}),
        Root("nightly", None, BO, "run_failed", "dagrun_timeout"),
        Root(
            "child",
            "convert",
            ADA,
            "failed",
            cause="rates.csv",
            blocks={"parent.run_child", "parent.announce"},
        ),
        Root(None, None, "airflow", "import_error", cause="No module named 'vendor_sdk'"),
    ],
)

BACKFILL = Story(
    dags={
        **{dag_id: Settled([OK, OK]) for dag_id in ("rates", "relay", "prices", "margins")},
        "trend": Settled([OK]),
    },
    roots=[],
)

STORIES = {"story": STORY, "trouble": TROUBLE, "backfill": BACKFILL}
