"""Gives an instrument one name, however a bench file spells its address."""

import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from labctl.bench.config.bench_file import BenchFile

from .backend import SIMULATED

# An instrument answers on all of these itself. Any other port or device name may belong to a
# gateway with several instruments behind it.
_OWN_SERVICES = re.compile(r"inst0|hislip0(,\d+)?|23|502[45]|5555")


def instrument_names(file: BenchFile) -> set[str]:
    return {name for role in file.instruments for name in names_of(file, role)}


def names_of(file: BenchFile, role: str) -> set[str]:
    """A host may have several network addresses. A simulated or manual instrument has no name."""
    binding = file.instruments[role]
    if binding.backend in (SIMULATED, "manual"):
        return set()
    options = binding.options(role).model_dump()
    if address := options.get("address"):
        return _visa_names(str(address).strip(), options.get("visa", ""))
    if port := options.get("port"):
        return _port_names(str(port).strip())
    card = str(options.get("device") or binding.backend).strip().strip("/").upper()
    return {f"{card} on the emulators at {file.emulator}" if file.emulator else card}


def _visa_names(address: str, library: str) -> set[str]:
    import pyvisa

    if "::" not in address:
        # An alias. If the library cannot resolve it, the driver will say so on connecting.
        with suppress(pyvisa.Error, OSError, ValueError):
            found = pyvisa.ResourceManager(library).resource_info(address).resource_name
            address = found or address
    try:
        parts: Any = pyvisa.rname.parse_resource_name(re.sub("^[a-z]+", _upper, address))
    except ValueError:
        return _port_names(address)
    match parts.interface_type:
        case "TCPIP":
            service = getattr(parts, "port", None) or parts.lan_device_name
            return _network_names(parts.host_address, service)
        case "ASRL":
            return _port_names(f"COM{int(parts.board)}" if parts.board.isdigit() else parts.board)
        case "USB":
            return {f"USB {parts.serial_number.upper()}"}
    return {re.sub(r"(?<!\d)0+(?=\d)", "", str(parts).upper())}


def _upper(found: re.Match[str]) -> str:
    return found[0].upper()


def _port_names(port: str) -> set[str]:
    with suppress(ValueError):
        if (url := urlsplit(port)).hostname and "://" in port:
            return _network_names(url.hostname, str(url.port))
    if Path(port).is_symlink() or port.startswith("/"):
        return {os.path.realpath(port)}
    return {port.removeprefix("\\\\.\\").upper()}


def _network_names(host: str, service: str) -> set[str]:
    service = service.lower().lstrip("0")
    ending = "" if _OWN_SERVICES.fullmatch(service) else f":{service}"
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host.strip("[]"), None)}
    except (OSError, UnicodeError):
        return {host.lower() + ending}
    return {("127.0.0.1" if ip_address(each).is_loopback else each) + ending for each in found}
