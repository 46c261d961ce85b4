"""Turns the table into the lists from which the C code is compiled. Only the build runs this."""

import re
from collections.abc import Iterator

from .functions import FUNCTIONS, Function, Trait
from .signatures import POINTEES, SIGNATURES, Pointee
from .types import OBJECT_TYPES

REGISTER_ARGUMENTS = 6
MOST_ARGUMENTS = 16

# A value's name in the table: when it is read, how (csrc/shim/hook/functions.h), and its role.
VALUES = {
    "alignment": ("failed", "UINT", "ALIGNMENT"),
    "answer": ("succeeded", "ANSWER", "NONE"),
    "argument": ("entered", "ARGUMENT", "ARGUMENT"),
    "blocking": ("entered", "UINT", "BLOCKING"),
    "buffer_region": ("entered", "BUFFER_REGION", "SIZE"),
    "byte_region": ("entered", "REGION", "SIZE"),
    "copy_from": ("entered", "WORD", "SOURCE"),
    "copy_to": ("entered", "WORD", "DESTINATION"),
    "extent_2d": ("entered", "EXTENT_2D", "SIZE"),
    "extent_3d": ("entered", "EXTENT_3D", "SIZE"),
    "flags": ("failed", "WORD", "FLAGS"),
    "group_items": ("entered", "WORK_SIZE", "GROUP_ITEMS"),
    "host_pointer": ("entered", "HOST_POINTER", "HOST_POINTER"),
    "image_description": ("entered", "IMAGE", "SIZE"),
    "image_format": ("entered", "IMAGE_FORMAT", "PIXEL_BYTES"),
    "index": ("entered", "UINT", "INDEX"),
    "intermediate": ("succeeded", "BYTES", "HASH"),
    "kept": ("entered", "WORD", "ARGUMENT"),
    "memory_properties": ("succeeded", "MEMORY_PROPERTIES", "UNRESTRICTED"),
    "name": ("entered", "NAME", "NAME"),
    "offset": ("entered", "WORD", "OFFSET"),
    "options": ("entered", "OPTIONS", "HASH"),
    "packets": ("entered", "PACKETS", "SIZE"),
    "pixel_region": ("entered", "REGION", "PIXELS"),
    "pointer": ("entered", "WORD", "POINTER"),
    "query": ("failed", "UINT", "QUERY"),
    "queue_flags": ("succeeded", "QUEUE_FLAGS", "QUEUE_ORDER"),
    "queue_properties": ("succeeded", "QUEUE_PROPERTIES", "QUEUE_ORDER"),
    "size": ("entered", "WORD", "SIZE"),
    "sources": ("succeeded", "SOURCES", "HASH"),
    "work_items": ("entered", "WORK_SIZE", "WORK_ITEMS"),
}
_LAST_RULE = "{.reading = READ_END}"  # spelled out, so that the compiler sees a list overflow
_UNREAD = {"_", "...", "count", "status", "written"}
_OBJECT = re.compile(rf"(|[-+^~]|new:)({'|'.join(OBJECT_TYPES)})(\[\])?")
_ACTIONS = {"": "USE", "^": "HOLD", "~": "USE", "+": "RETAIN", "-": "RELEASE", "new:": "CREATE"}


def _role(action: str, object_type: str) -> str:
    return f"ACTION_{action} | TYPE_{object_type.upper()}"


def _object_rules(parameter: str) -> Iterator[tuple[str, str, str]]:
    spelled = _OBJECT.fullmatch(parameter)
    if not spelled:
        raise ValueError(f"functions.table: unknown parameter {parameter}")
    sign, object_type, is_list = spelled.groups()
    role = _role(_ACTIONS[sign], object_type)
    if sign == "new:":
        yield "succeeded", "NEW_LIST" if is_list else "NEW", role
    elif is_list:
        yield "entered", "FREED_LIST" if sign == "-" else "LIST", role
    else:
        yield "entered", "WORD", role
    if sign == "~":
        yield "entered", "WORD", _role("BORROW", object_type)


def _operand_rules(function: Function) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = {"entered": [], "succeeded": [], "failed": []}
    related = 0  # the latest count or flags, on which a later parameter's meaning depends
    for index, parameter in enumerate(function.parameters):
        if parameter in ("count", "flags"):
            related = index
        if parameter == "flags":
            rules["succeeded"].append(f"{{READ_GRANTED_FLAGS, ROLE_FLAGS, {index}, {related}}}")
        if parameter in VALUES:
            when, how, role = VALUES[parameter]
            rules[when].append(f"{{READ_{how}, ROLE_{role}, {index}, {related}}}")
        elif parameter not in _UNREAD:
            for when, how, role in _object_rules(parameter):
                rules[when].append(f"{{READ_{how}, {role}, {index}, {related}}}")
    return rules


def _arity(function: Function) -> int:
    return MOST_ARGUMENTS if "..." in function.parameters else len(function.parameters)


def _description(function: Function) -> str:
    parameters = function.parameters
    fields = {"name": f'"{function.name}"', "arity": str(_arity(function))}
    if function.result in OBJECT_TYPES:
        fields |= {"result": "RESULT_VALUE", "result_role": _role("CREATE", function.result)}
    elif function.result == "pointer":
        fields |= {"result": "RESULT_VALUE", "result_role": "ROLE_POINTER"}
    else:
        fields["result"] = f"RESULT_{function.result.upper()}"
    for supplied in {"status", "written"} & set(parameters):
        fields[supplied] = str(parameters.index(supplied))
    if Trait.COMMAND not in function.traits and any(word[0] == "-" for word in parameters):
        fields["releases"] = "true"
    if function.traits & (Trait.COMMAND | Trait.WAITS | Trait.BUILDS):
        fields["is_always_timed"] = "true"
    for when, rules in _operand_rules(function).items():
        fields[when] = f"{{{', '.join([*rules, _LAST_RULE])}}}"
    listed = ", ".join(f".{field} = {value}" for field, value in sorted(fields.items()))
    return f"[{function.number}] = {{{listed}}},"


def _hook(function: Function) -> str:
    names = [f"a{index}" for index in range(_arity(function))]
    declared = ", ".join(f"word {name}" for name in names) or "void"
    room = REGISTER_ARGUMENTS if len(names) <= REGISTER_ARGUMENTS else MOST_ARGUMENTS
    macro = "FREQUENT" if Trait.FREQUENT in function.traits else "HOOK"
    arguments = ", ".join(names) or 0
    return f"{macro}({function.number}, {function.name}, ({declared}), {room}, {arguments})"


def _traits(function: Function) -> str:
    result_type = function.result if function.result in OBJECT_TYPES else "count"
    return f"[{function.number}] = {{{function.traits.value}, TYPE_{result_type.upper()}}},"


def _pointees(function: Function) -> str:
    kinds = (str(POINTEES.get(name, 0)) for name in SIGNATURES[function.name])
    return f"[{function.number}] = {{{', '.join(kinds)}}},"


def generated_files() -> dict[str, str]:
    functions = FUNCTIONS.values()
    lines = {
        "descriptions.inc": [_description(function) for function in functions],
        "frequent.inc": [_hook(f) for f in functions if Trait.FREQUENT in f.traits],
        "hooks.inc": [_hook(f) for f in functions if f.exported and Trait.FREQUENT not in f.traits],
        "pointees.inc": [_pointees(f) for f in functions if f.name in SIGNATURES],
        "table.h": [
            f"enum {{ FUNCTION_COUNT = {max(FUNCTIONS) + 1} }};",
            f"enum {{ REGISTER_ARGUMENTS = {REGISTER_ARGUMENTS} }};",
            f"enum {{ MOST_ARGUMENTS = {MOST_ARGUMENTS} }};",
            *(f"enum {{ FN_{f.name} = {f.number} }};" for f in functions),
            *(f"enum {{ POINTEE_{each.name} = {each.value} }};" for each in Pointee),
            *(f"enum {{ TRAIT_{trait.name} = {trait.value} }};" for trait in Trait),
        ],
        "traits.inc": [_traits(function) for function in functions],
    }
    return {name: "\n".join(text) + "\n" for name, text in lines.items()}
