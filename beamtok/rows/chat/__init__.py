"""Chats as ids and a loss mask.

`template` renders messages, `dialect` and `turns` find out how a template wants them and where it
puts the assistant's, and `rendering` lays the text out for `encoder`. All but the last are plain
Python with light imports, which `processes` runs on every core.
"""
