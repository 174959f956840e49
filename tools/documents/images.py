"""Images in a form that every provider takes."""

import io

from PIL import ExifTags, Image, ImageOps

from .document import LONGEST_SIDE, MOST_IMAGE_BYTES, MOST_PIXELS, FileContent, Media, UnreadableFileError

# Only these are opened: for some others Pillow starts a program.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_TAKEN = ("PNG", "JPEG", "WEBP")
Image.MAX_IMAGE_PIXELS = None  # `_load` has the limit.


def read_image(data: bytes) -> FileContent:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        pages, media_type = _pages(image), _media_type(image)
        as_is = _load(image, data)
        width, height = (image if as_is else _upright_and_small(image)).size
        return FileContent("image", media_type, "", pages, width, height, as_is=as_is)


def prepared(data: bytes, page: int) -> Media:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        if not 1 <= page <= (pages := _pages(image)):
            raise UnreadableFileError(f"it has no page {page}: its pages are 1 to {pages}")
        image.seek(page - 1)
        if _load(image, data):
            return Media(_media_type(image), data, 1, *image.size)
        is_photo, small = _media_type(image) == "image/jpeg", _upright_and_small(image)
    for kind, quality in (("PNG", 0), ("JPEG", 88), ("JPEG", 50))[is_photo:]:
        small.save(made := io.BytesIO(), kind, quality=quality)
        if made.tell() <= MOST_IMAGE_BYTES:
            return Media(f"image/{kind.lower()}", made.getvalue(), 1, *small.size)
    raise UnreadableFileError(f"it cannot be made smaller than the limit of {MOST_IMAGE_BYTES // 10**6} MB")


def _pages(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def _media_type(image: Image.Image) -> str:
    return "image/jpeg" if image.format == "MPO" else f"image/{str(image.format).lower()}"


def _load(image: Image.Image, data: bytes) -> bool:
    """Decode the image, which finds a broken one, and return whether providers take its file."""
    if image.width * image.height > MOST_PIXELS:
        size = f"{image.width} by {image.height} pixels"
        raise UnreadableFileError(f"it has {size}, more than the limit of {MOST_PIXELS // 10**6} million")
    image.load()
    return (
        image.format in _TAKEN
        and image.mode in ("RGB", "RGBA", "L", "P", "1")
        # Some providers drop transparency, which leaves black writing on black.
        and not (image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255))
        and not getattr(image, "is_animated", False)
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        and max(image.size) <= LONGEST_SIDE
        and len(data) <= MOST_IMAGE_BYTES
    )


def _upright_and_small(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):  # Converting would clip, not scale.
        image = image.convert("I").point(lambda value: value / 256)
    is_gray = image.mode in ("1", "L", "I", "F")
    image = image.convert("RGBA" if image.has_transparency_data else "L" if is_gray else "RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.info.clear()
    return image
