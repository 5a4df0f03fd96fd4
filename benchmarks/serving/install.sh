#!/bin/sh
# Installs the peers into the folder $1, each in its own environment, with the ONNX Runtime that edgesift has.
# Needs Python 3.11. The load comes from h2load (Debian: nghttp2-client).
set -e
runtime="onnxruntime==$(python -c 'from importlib import metadata; print(metadata.version("onnxruntime"))')"
install() {
    folder="$1"
    shift
    python -m venv "$folder"
    "$folder/bin/pip" install --quiet --upgrade pip  # an old one cannot resolve MLServer's dependencies
    "$folder/bin/pip" install --quiet "$runtime" "$@"
}
install "$1/triton" nvidia-pytriton==0.7.0 pillow
install "$1/mlserver" mlserver==1.7.1 'uvloop<0.22'
install "$1/mosec" mosec==0.9.8
