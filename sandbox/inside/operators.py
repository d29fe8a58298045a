"""The names that sample DAGs use, from wherever this major of Airflow keeps them."""

import airflow
from airflow.exceptions import AirflowSkipException

MAJOR = int(airflow.__version__.partition(".")[0])

if MAJOR == 2:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.python import PythonOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
    from airflow.sensors.python import PythonSensor
    from airflow.utils.task_group import TaskGroup
else:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import (
        ExternalTaskMarker,
        ExternalTaskSensor,
    )
    from airflow.providers.standard.sensors.python import PythonSensor
    from airflow.sdk import DAG, Asset, AssetAlias, TaskGroup

__all__ = [
    "DAG",
    "MAJOR",
    "AirflowSkipException",
    "Asset",
    "AssetAlias",
    "BashOperator",
    "EmptyOperator",
    "ExternalTaskMarker",
    "ExternalTaskSensor",
    "PythonOperator",
    "PythonSensor",
    "TaskGroup",
    "TriggerDagRunOperator",
]
