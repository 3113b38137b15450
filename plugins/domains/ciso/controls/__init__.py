"""The controls of the CIS Kubernetes Benchmark that scenarios can name. The wording is our own."""

from nfrspec.plugins.domains.ciso.controls import access, network, pods
from nfrspec.plugins.domains.ciso.controls.control import Control

CONTROLS: dict[str, Control] = {
    control.id: control
    for control in sorted(
        (*access.CONTROLS, *pods.CONTROLS, *network.CONTROLS),
        key=lambda control: [int(number) for number in control.id.split(".")],
    )
}
