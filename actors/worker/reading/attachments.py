"""Loads the bytes of a prompt's images and PDFs, just before the model call."""

from msgspec.structs import replace

from ....base.errors import RemitError
from ....broker.deployment import Deployment
from ....events.ids import TaskId
from ....events.transcript import Transcript
from ....events.values import Attachment, FileRef, Message, Prompt


async def with_data(deployment: Deployment, id: TaskId, prompt: Prompt) -> Prompt:
    """An attachment that was erased since stays without bytes, and the model is told that it cannot be shown."""

    async def loaded(attachment: Attachment) -> Attachment:
        owner = TaskId(id.user, attachment.mission or id.mission)
        file = FileRef(attachment.name, attachment.media_type, attachment.size, attachment.blob)
        if (key := await deployment.keys.for_mission(owner.user, owner.mission)) is None:
            return attachment
        try:
            return replace(attachment, data=await deployment.blobs.get_file(owner, key, file))
        except RemitError as error:
            if error.code != "unsealable":
                raise
            return attachment

    messages: list[Message] = []
    for message in prompt.messages:
        attachments = tuple([await loaded(each) for each in message.attachments])
        messages.append(replace(message, attachments=attachments) if attachments else message)
    made = prompt.messages.made if isinstance(prompt.messages, Transcript) else {}
    return replace(prompt, messages=Transcript.of(messages, made))
