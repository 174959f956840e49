// Generated from api/ by `python -m remit.gateway.console.generate`. Do not edit.

export const KEYED_VERBS = ["top_up", "retry", "fork", "schedule_add", "schedule_edit", "schedule_run", "record_create", "record_update", "record_delete", "memory_notes"];
export const TRANSIENT = ["unreachable", "no_serve", "unavailable"];
export const OUTCOME_UNKNOWN = ["unreachable", "no_serve", "unavailable", "internal", "broker"];
