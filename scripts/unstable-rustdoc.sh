#!/bin/sh
# rustdoc, with its unstable options allowed. If cargo itself saw this variable, it would rebuild every
# procedural macro, and again at the next command without it.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
