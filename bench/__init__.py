"""Times Ulna beside other inference engines. `bench/run --help` is the way in."""

import os

# These peers report usage over the network unless told not to before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
