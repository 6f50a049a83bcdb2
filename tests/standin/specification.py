"""Holds requests and replies to Kubeflow Pipelines' published Swagger file."""

import json
import re
from email.parser import BytesParser
from email.policy import HTTP
from urllib.parse import parse_qsl, unquote, urlsplit

from jsonschema import Draft4Validator

FILE = "specs/kfp_api_single_file.swagger.json"


class Specification:
    """Its methods raise if the specification does not allow what they are given."""

    def __init__(self, path):
        self._swagger = json.loads(path.read_text())
        # A real server also names its version, which the specification leaves out.
        health = self._swagger["definitions"]["v2beta1GetHealthzResponse"]["properties"]
        health["tag_name"] = {"type": "string"}
        # Swagger allows unknown fields. The server would drop them, so here they are faults.
        for definition in self._swagger["definitions"].values():
            if "properties" in definition:
                definition.setdefault("additionalProperties", False)

    def read_request(self, method, target, content_type, content):
        """The operation, and its arguments by name."""
        url = urlsplit(target)
        operation, arguments = self._operation(method, url.path)
        declared = operation.get("parameters", [])
        queries = {one["name"]: one for one in declared if one["in"] == "query"}
        for name, value in parse_qsl(url.query, keep_blank_values=True):
            assert name in queries, f"{url.path} has no query {name}"
            arguments[name] = int(value) if queries[name]["type"] == "integer" else value
            schema = {key: queries[name][key] for key in ("type", "enum") if key in queries[name]}
            self.check(arguments[name], schema)
        if "filter" in arguments:
            arguments["filter"] = json.loads(arguments["filter"])
            self.check(arguments["filter"], {"$ref": "#/definitions/v2beta1Filter"})
        carried = [one for one in declared if one["in"] in ("body", "formData")]
        assert bool(carried) == bool(content), f"{url.path}: a body is missing or not expected"
        for one in carried:
            assert content_type.split(";")[0] in operation.get("consumes", ["application/json"])
            if one["in"] == "body":
                arguments["body"] = json.loads(content)
                self._check_written(arguments["body"], one["schema"])
            else:
                arguments[one["name"]] = _form(content_type, content)[one["name"]]
        return operation, arguments

    def check(self, value, schema):
        Draft4Validator({**schema, "definitions": self._swagger["definitions"]}).validate(value)

    def _check_written(self, body, schema):
        self.check(body, schema)
        fields = self._swagger["definitions"][schema["$ref"].split("/")[-1]]["properties"]
        for name, field in fields.items():
            # The specification says these only in words.
            said = field.get("description", "")
            assert name in body or not said.startswith("Required input"), f"{name} is required"
            is_output = field.get("readOnly") or said.startswith("Output")
            assert name not in body or not is_output, f"{name} is the server's to set"

    def _operation(self, method, path):
        # A fixed word, as in pipelines/names/{name}, goes before a placeholder.
        for template in sorted(self._swagger["paths"], key=lambda text: text.replace("{", "~")):
            names = re.findall(r"\{(.+?)\}", template)
            found = re.fullmatch(re.sub(r"\{.+?\}", "([^/:]+)", template), path)
            if found and (operation := self._swagger["paths"][template].get(method.lower())):
                return operation, dict(zip(names, map(unquote, found.groups()), strict=True))
        raise AssertionError(f"there is no {method} {path}")


def _form(content_type, content):
    message = BytesParser(policy=HTTP).parsebytes(
        f"Content-Type: {content_type}\r\n\r\n".encode() + content
    )
    return {
        part.get_param("name", header="content-disposition"): (
            part.get_filename(),
            part.get_payload(decode=True),
        )
        for part in message.iter_parts()
    }
