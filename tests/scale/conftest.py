"""Keeps these tests on 127.0.0.1. Ray and torch read this as they start."""

import os
import socket

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray looks for a route out, to learn its address
    "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
    "RES_OPTIONS": "attempts:0",  # or torch asks DNS for the name of each peer's address
}
