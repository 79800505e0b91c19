"""One module for each input format, and the record layouts that several share.

To add a format, name it in `configs.schema.InputFormat`, give its suffixes in `listing.suffixes`,
and add its reader to `read` and its sampling to `preflight`. `rows.settings` says which
settings are for which formats.
"""
