"""How the ranks of a Slurm job find each other, whatever the cluster's host names resolve to.

It is done in the worker because only a task knows on which node it has landed, and a container may have no other tool.
"""

import contextlib
import fcntl
import ipaddress
import os
import socket
import struct
import sys
import time
from pathlib import Path

_SIOCGIFADDR = 0x8915
# Another node may still be pulling its container's image.
_PATIENCE_SECONDS = 300


def find_other_ranks(attempt_dir: Path) -> None:
    """Points MASTER_ADDR at rank 0, and Gloo at an interface that the others can reach. The user's own values stay."""
    first_node = os.environ.pop("RECIPE_FIRST_NODE", None)
    if first_node is None:
        return
    is_ours = os.environ.get("MASTER_ADDR") == first_node
    if os.environ.get("RECIPE_NODES") == "1":
        if is_ours and not _own_address(first_node):
            os.environ["MASTER_ADDR"] = "127.0.0.1"
        return
    if is_ours:
        os.environ["MASTER_ADDR"] = _address_of_rank_0(attempt_dir) or first_node
    # Gloo listens at whatever the host's name resolves to, and tells the other ranks to come there.
    if "GLOO_SOCKET_IFNAME" not in os.environ and not _is_reachable(_own_address(socket.gethostname())):
        source = _address_towards(os.environ["MASTER_ADDR"])
        if source and _is_reachable(source) and (interface := _interface_with(source)):
            os.environ["GLOO_SOCKET_IFNAME"] = interface


def _address_of_rank_0(attempt_dir: Path) -> str | None:
    """Rank 0 works it out, and leaves it in the attempt's folder for the others."""
    srun_address = os.environ.get("SLURM_LAUNCH_NODE_IPADDR", "")
    if os.environ["SLURM_PROCID"] != "0":
        if _is_reachable(srun_address):
            _publish(attempt_dir / "srun-address", srun_address)
        return _wait_for(attempt_dir / "rank-0-address")

    address = _own_address(os.environ.get("SLURMD_NODENAME", ""))
    if not _is_reachable(address):
        # srun's own node may know it by a loopback address. Every other node has seen where its call came from.
        if not _is_reachable(srun_address) and os.environ.get("RECIPE_MODE") != "head":
            srun_address = _wait_for(attempt_dir / "srun-address") or ""
        address = _address_towards(srun_address)
    if not address or not _is_reachable(address):
        address = os.environ["MASTER_ADDR"]
    _publish(attempt_dir / "rank-0-address", address)
    return address


def _publish(path: Path, address: str) -> None:
    """A link appears whole, and can be made on a full disk. Of several ranks that try, the first wins."""
    with contextlib.suppress(FileExistsError):
        path.symlink_to(address)


def _wait_for(path: Path) -> str | None:
    started = time.monotonic()
    # Until a folder is listed, NFS remembers which of its files were missing.
    while path.name not in os.listdir(path.parent):
        waited = time.monotonic() - started
        if waited > _PATIENCE_SECONDS:
            print(f"warning: no other node has written {path}. Do all nodes share that folder?", file=sys.stderr)
            return None
        time.sleep(min(1, 0.02 + waited / 10))
    return os.readlink(path)


def _is_reachable(address: str | None) -> bool:
    """Whether this is an address that could mean the same machine to another node."""
    try:
        parsed = ipaddress.ip_address(address or "")
    except ValueError:
        return False
    return not (parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified)


def _own_address(name: str) -> str | None:
    """The first address of this name that belongs to this machine."""
    with contextlib.suppress(OSError, UnicodeError):
        for family, kind, _, _, address in socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM):
            with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(address)
                return str(address[0])
    return None


def _address_towards(host: str) -> str | None:
    """This machine's address on the route to `host`. Connecting a UDP socket sends nothing."""
    with contextlib.suppress(OSError, UnicodeError):
        family, kind, _, _, address = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    return None


def _interface_with(address: str) -> str | None:
    packed = ipaddress.ip_address(address).packed
    if ":" in address:
        rows = [line.split() for line in Path("/proc/net/if_inet6").read_text().splitlines()]
        return next((row[-1] for row in rows if row[0] == packed.hex()), None)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # It has no IPv4 address.
                if fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24] == packed:
                    return name
    return None
