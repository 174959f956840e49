"""Runs missions: the pure decisions, and the runtime that loads a task, decides, appends and acts. Internal.

Where to look in the core:
- `intake/intake.py` takes a mission in, and `mission_service.py` takes a person's requests.
- `decisions/calls.py` applies rights and policy to every call.
- `task_repository.py` writes a task's commits. Read it first.
- `worker/task_runner.py` calls models and tools.

The features are `sync`, `grants`, `remote`, `schedules`, `time_travel`, `undo`, `workflow`, `code` and `direct.py`.
The core imports none of them: `composition.py` plugs them in.
"""
