"""The tools that the MCP conformance suite calls by name."""

import asyncio
import base64
import io
import wave

from remit import File, tool

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
read = tool(effect="read")


@read
def test_simple_text():
    return "This is a simple text response for testing."


@read
def test_image_content():
    return File("pixel.png", PIXEL)


@read
def test_audio_content():
    with wave.open(content := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return File("silence.wav", content.getvalue(), "audio/wav")


@read
def test_embedded_resource():
    return File("note.txt", "This is an embedded resource content.")


@read
def test_multiple_content_types():
    return [File("pixel.png", PIXEL), File("data.json", '{"test":"data","value":123}')]


@read
def test_error_handling():
    raise ValueError("This tool intentionally returns an error for testing")


@read
async def test_tool_with_progress():
    await asyncio.sleep(0.5)
    return "Done."


@read
def test_logging_tool():
    return "Done."
