"""Airflow 3.4's loops: each pass has task instances of its own, under the same task ids."""

from airflow.sdk import task, task_group
from samples import daily

with daily("pages", owner="ada@example.com"):

    @task_group
    def crawl():
        @task
        def fetch(*, loop, ti):
            ti.xcom_push(f"page_{loop.index}", loop.index)
            if loop.index == 3:
                raise ValueError("page 3 has no rows")
            return loop.index

        @task
        def store(page):
            return page

        store(fetch())

    @task
    def publish():
        pass

    crawl.loop(max_iterations=5) >> publish()

with daily("batches", owner="bo@example.com"):

    @task_group
    def send():
        @task
        def choose():
            return ["eu", "us"]

        @task
        def upload(region, *, loop):
            if (loop.index, region) == (2, "us"):
                raise PermissionError("batch 2 was refused in us")

        upload.expand(region=choose())

    send.loop(max_iterations=3)
