"""The copy of a stack file that a plan or a sandbox gives to Pulumi."""

from collections.abc import Mapping

import yaml

from tpustack.spec.errors import InputError


def rehearsal_copy(content: bytes, salt: str, chart_sources: Mapping[str, str]) -> str:
    """The same config, less what needs the user's secrets provider.

    It works on YAML's nodes, so that Pulumi types each value just as it would in the original.
    """
    try:
        document = yaml.compose(content, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"the stack file is not valid YAML: {error}") from None
    sections = document.value if isinstance(document, yaml.MappingNode) else []
    config = next((value for key, value in sections if key.value == "config"), None)
    if not isinstance(config, yaml.MappingNode):
        raise InputError("a stack file has its keys under `config:`, and this has none.")

    config.value = [(key, value) for key, value in config.value if not _holds_a_secret(value)]
    if chart_sources:
        config.value = [(key, value) for key, value in config.value if key.value not in ("tpustack:charts", "charts")]
        charts = {name: {"source": source} for name, source in chart_sources.items()}
        config.value += _node({"tpustack:charts": charts}).value
    copy = _node({"encryptionsalt": salt})
    copy.value.append((_node("config"), config))
    return str(yaml.serialize(copy, allow_unicode=True))


def _node(data: object) -> yaml.Node:
    return yaml.representer.SafeRepresenter().represent_data(data)


def _holds_a_secret(node: yaml.Node) -> bool:
    if isinstance(node, yaml.MappingNode):
        is_secret = [(key.value, type(value)) for key, value in node.value] == [("secure", yaml.ScalarNode)]
        return is_secret or any(_holds_a_secret(value) for _, value in node.value)
    return isinstance(node, yaml.SequenceNode) and any(map(_holds_a_secret, node.value))
