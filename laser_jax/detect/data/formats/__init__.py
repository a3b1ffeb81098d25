"""Label formats, one module for each.

To add one, write a module with `read(folder, options)`. It gives a `Label` for each image, or None if the folder is in
another format. Then list it in `layout.FORMATS`. A reader reports what was drawn and leaves the rest to `data.marks`:
which classes count, which shapes suit the target, and whether they fit the image.
"""
