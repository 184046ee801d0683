import os

# Keeps OpenVINO from sending telemetry.
os.environ["CI"] = "true"
