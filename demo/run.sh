#!/bin/sh
# Classifies a few of Fashion-MNIST's test pictures with the model in this folder.
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 ULNA_BINARY OUTPUT_DIR" >&2
    exit 2
fi
PYTHONPATH=$(dirname "$0")/.. exec python3 -m demo.classify "$@"
