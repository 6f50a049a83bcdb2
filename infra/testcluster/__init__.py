"""A cluster of one real node, in namespaces of its own, that runs the images built from here."""

from infra.programs import ROOT

# Built images, kept so that the next run starts quickly, and the last run's logs.
STATE = (ROOT / ".tools").resolve() / "cluster"
# isolate.sh gives the node this address, and sets this variable for what runs inside.
ADDRESS = "10.200.0.1"
INSIDE_VARIABLE = "WILDTALLY_TEST_CLUSTER"
