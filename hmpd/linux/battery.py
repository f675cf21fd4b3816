"""Whether the machine is running on its battery."""

from pathlib import Path

from hmpd.linux.sysfs import Sysfs


def on_battery(root: Path = Path("/")) -> bool:
    """A charger that is plugged in decides, since a full battery may say that it discharges."""
    sysfs = Sysfs(root)
    batteries = []
    for supply in sysfs.glob("sys/class/power_supply/*"):
        if sysfs.text(f"{supply}/scope") == "Device":  # a mouse's, say
            continue
        if sysfs.text(f"{supply}/type") in ("Battery", "UPS"):
            batteries.append(supply)
        elif sysfs.number(f"{supply}/online"):
            return False
    return any(sysfs.text(f"{battery}/status") == "Discharging" for battery in batteries)
