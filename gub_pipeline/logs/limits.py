"""The most that the reader accepts, each well above real use."""

MAX_LINE_LENGTH = 2_000_000  # characters in a line of delimited text
MAX_JSON_LENGTH = 128_000_000  # characters in one JSON record
MAX_ID_LENGTH = 4_096  # bytes in an id, a behaviour or a tag
MAX_BEHAVIORS = 1_000
MAX_COLUMNS = 20_000
HEADER_ROWS = 100  # how far down a header is looked for
