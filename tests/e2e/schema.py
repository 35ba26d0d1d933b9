"""Checks configs against the program's JSON Schema, as an editor would."""

import functools
import json
from pathlib import Path

import jsonschema
import yaml
from program import run


@functools.cache
def validator():
    return jsonschema.Draft202012Validator(json.loads(run("options", "--schema").stdout))


def schema_errors(config):
    """`config` is a YAML file or a dict."""
    values = yaml.safe_load(config.read_text()) if isinstance(config, Path) else config
    return [jsonschema.exceptions.best_match([error]).message for error in validator().iter_errors(values)]
