"""Files as a model can read them: their text, and images and PDF pages that providers take.

Read `reader` first, for the interface, and `document` for its results and limits. The work is done by `program`, in a
process of `pool`. Only that process imports the modules of the formats.
"""
