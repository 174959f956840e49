import base64

import pytest
from a2a.types import AgentCard, AgentCardSignature
from cryptography.hazmat.primitives.asymmetric import ec

from remit.actors.remote.trust import verify
from remit.base.errors import RemitError


@pytest.mark.parametrize(("depth", "count", "why"), [(5000, 1, "not signed with"), (1, 11, "more than 10 signatures")])
def test_absurd_signatures_are_refused(depth, count, why):
    signature = AgentCardSignature(protected=base64.urlsafe_b64encode(b"[" * depth).decode(), signature="x")
    with pytest.raises(RemitError, match=why):
        verify(AgentCard(signatures=[signature] * count), [ec.generate_private_key(ec.SECP256R1()).public_key()])
