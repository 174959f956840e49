"""All verbs together. A new group of verbs is added to the bases of `AllVerbs`."""

from .agents import AgentVerbs
from .connections import ConnectionVerbs
from .decisions import DecisionVerbs
from .devices import DeviceVerbs
from .entities import EntityVerbs
from .erasure import ErasureVerbs
from .funding import FundingVerbs
from .grants import GrantVerbs
from .memory import MemoryVerbs
from .missions import MissionVerbs
from .providers import ProviderVerbs
from .records import RecordVerbs
from .reports import ReportVerbs
from .schedules import ScheduleVerbs
from .time_travel import TimeTravelVerbs
from .uploads import UploadVerbs
from .verb import AnyVerb, Verb


class AllVerbs(
    MissionVerbs,
    UploadVerbs,
    DecisionVerbs,
    ReportVerbs,
    AgentVerbs,
    TimeTravelVerbs,
    FundingVerbs,
    ScheduleVerbs,
    RecordVerbs,
    MemoryVerbs,
    EntityVerbs,
    ProviderVerbs,
    ConnectionVerbs,
    ErasureVerbs,
    DeviceVerbs,
    GrantVerbs,
):
    """Every group of verbs. The client inherits this, and so has a typed method for each verb."""


VERBS: dict[str, AnyVerb] = {
    name: verb for group in AllVerbs.__mro__ for name, verb in vars(group).items() if isinstance(verb, Verb)
}
"""By name."""
