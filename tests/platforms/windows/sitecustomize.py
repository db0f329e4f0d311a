"""For the Python under Wine, which lacks these options. redis-py sets those that the module has."""

import socket

del socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
