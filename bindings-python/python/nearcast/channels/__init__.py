"""A channel layer for Django Channels, with no server and no redis-py.

CHANNEL_LAYERS = {"default": {"BACKEND": "nearcast.channels.ChannelLayer"}}
"""

from ._layer import ChannelLayer

__all__ = ["ChannelLayer"]
