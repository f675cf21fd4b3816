"""Usage: cores.py LITTLE BIG. Prints the part of the device tree that lists the cores."""

import sys

little, big = map(int, sys.argv[1:])
clusters = [
    ("little", "arm,cortex-a53", 400, range(little)),
    ("big", "arm,cortex-a72", 1024, range(little, little + big)),
]

for number, (name, design, capacity, cpus) in enumerate(clusters):
    for index, cpu in enumerate(cpus):
        print(f"""&{{/cpus}} {{
            cpu-map {{ cluster{number} {{ core{index} {{ cpu = <&cpu{cpu}>; }}; }}; }};
            cpu{cpu}: cpu@{cpu} {{
                device_type = "cpu"; reg = <{cpu}>; enable-method = "psci";
                compatible = "{design}"; capacity-dmips-mhz = <{capacity}>;
            }};
        }};""")
    print(f"&{name} {{ affinity = <{' '.join(f'&cpu{cpu}' for cpu in cpus)}>; }};")
