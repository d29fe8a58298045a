"""What holds what up. `report`, `explain`, `audit` and `clear` all read it here.

Each module is one kind of dependency, and reads it in both directions:

| Module       | Upstream                | Downstream                             |
|--------------|-------------------------|----------------------------------------|
| `tasks`      | `parents`, `unmet_past` | `children`, `child_nodes`, `held_next` |
| `sensors`    | `wait_of`               | `SensorIndex`                          |
| `awaited`    | `awaited_by`            |                                        |
| `triggers`   | `triggered_run`         | `triggered_by`, `would_trigger`        |
| `subdags`    | `subdag_run`            | `subdag_operator`                      |
| `run_slots`  | `runs_ahead`            | `runs_behind`                          |
| `task_slots` | `slots_ahead`           | `slots_behind`                         |
| `assets`     | `AssetIndex.producers`  | `AssetIndex.will_start`                |
| `markers`    |                         | `marked_by`                            |

A marker has one direction only, since nothing waits for it: it tells a clear where to go on.
"""
