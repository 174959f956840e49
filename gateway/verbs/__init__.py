"""The handler of each verb that `api` declares. Read `binding` and `caller` first, then one such as `grants`.

The dispatcher imports every module here. No handler knows how its request arrived.
"""
