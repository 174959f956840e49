"""Logs, metrics and trace spans. Internal.

For spans, start with `spans.py`: it sends what `timeline.py` derives from each commit. `logs.py` and `metrics.py` stand
alone.
"""
