"""Prints the JSON Schema that `docs/locksight.schema.json` holds."""

import json

from bot.config.parsing import json_schema

if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
