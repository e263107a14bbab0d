# JSON tokens. As tolerant as trace writers need: commas are optional, bare words such as NaN are
# values, and strings may hold control characters and stray backslashes.
#
# No function reads at or past `end`. One that fails leaves the cursor at the fault, so a cursor
# at `end` means that the text stops early.

cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN

cdef enum:
    MAX_DEPTH = 200

cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end

cdef struct Token:
    const uint8_t* text  # a string's text has no quotes
    Py_ssize_t length
    uint8_t opener  # a quote, a brace or a bracket; 0 for a number or a word
    bint escaped

cdef struct Decimal:
    int64_t whole
    int32_t millionths  # with the sign of the number


cdef inline int peek(Cursor* cursor) noexcept nogil:
    """Skips white space. The next byte, or -1."""
    while cursor.at < cursor.end:
        if cursor.at[0] > 32:
            return cursor.at[0]
        cursor.at += 1
    return -1


cdef inline int peek_past_comma(Cursor* cursor) noexcept nogil:
    cdef int byte = peek(cursor)
    if byte != c',':
        return byte
    cursor.at += 1
    return peek(cursor)


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef uint8_t IS_BARE[256]
for _byte in range(256):
    IS_BARE[_byte] = bytes([_byte]).isalnum() or _byte in (c'.', c'-', c'+')


cdef inline uint64_t has_byte(uint64_t word, uint64_t byte) noexcept nogil:
    word ^= 0x0101010101010101ULL * byte
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL


cdef inline const uint8_t* quote_or_backslash(const uint8_t* at, const uint8_t* end) noexcept nogil:
    cdef uint64_t found
    while PY_LITTLE_ENDIAN and end - at >= 8:
        found = has_byte(load64(at), c'"') | has_byte(load64(at), c'\\')
        if found:  # the product's top byte is the place of the lowest mark
            return at + (((found & (0 - found)) >> 7) * 0x0001020304050607ULL >> 56)
        at += 8
    while at < end and at[0] != c'"' and at[0] != c'\\':
        at += 1
    return at


cdef inline bint read_string(Cursor* cursor, Token* token) noexcept nogil:
    cdef const uint8_t* at = cursor.at + 1
    cdef const uint8_t* end = cursor.end
    token.text, token.opener, token.escaped = at, c'"', False
    while True:
        at = quote_or_backslash(at, end)
        if at < end and at[0] == c'"':
            token.length, cursor.at = at - token.text, at + 1
            return True
        if end - at < 2:
            cursor.at = end
            return False
        token.escaped = True
        at += 2


cdef inline int next_key(Cursor* cursor, Token* key) noexcept nogil:
    """Inside an object: 1 after a key and its colon, 0 after the closing brace, -1 on a fault."""
    cdef int byte = peek_past_comma(cursor)
    if byte == c'}':
        cursor.at += 1
        return 0
    if byte != c'"' or not read_string(cursor, key) or peek(cursor) != c':':
        return -1
    cursor.at += 1
    return 1


cdef inline bint read_value(Cursor* cursor, Token* token, int depth) noexcept nogil:
    cdef int byte = peek(cursor)
    cdef const uint8_t* at = cursor.at
    if byte == c'"':
        return read_string(cursor, token)
    token.text, token.opener, token.escaped = at, 0, False
    if byte == c'{' or byte == c'[':
        token.opener = byte
        if not skip_container(cursor, depth + 1):
            return False
        token.length = cursor.at - at
        return True
    while at < cursor.end and IS_BARE[at[0]]:
        at += 1
    token.length, cursor.at = at - token.text, at
    return token.length > 0 and at < cursor.end


cdef bint skip_container(Cursor* cursor, int depth) noexcept nogil:
    cdef Token token
    cdef int found
    if depth > MAX_DEPTH:
        return False
    cdef bint is_array = cursor.at[0] == c'['
    cursor.at += 1
    if is_array:
        while peek_past_comma(cursor) != c']':
            if not read_value(cursor, &token, depth):
                return False
        cursor.at += 1
        return True
    while True:
        found = next_key(cursor, &token)
        if found <= 0:
            return found == 0
        if not read_value(cursor, &token, depth):
            return False


cdef inline bint is_null(const Token* token) noexcept nogil:
    return token.opener == 0 and token.length == 4 and memcmp(token.text, b"null", 4) == 0


cdef int32_t code_unit(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """The value of the six-byte Unicode escape at `at`, or -1."""
    cdef int32_t value = 0, place
    if end - at < 6 or at[0] != c'\\' or at[1] != c'u':
        return -1
    for place in range(2, 6):
        if is_digit(at[place]):
            value = value * 16 + at[place] - c'0'
        elif c'a' <= at[place] | 32 <= c'f':
            value = value * 16 + (at[place] | 32) - c'a' + 10
        else:
            return -1
    return value


cdef int add_utf8(Column out, int32_t point) except -1 nogil:
    cdef int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out.add8((0xFF80 >> tail if tail else 0) | point >> 6 * tail)
    while tail:
        tail -= 1
        out.add8(0x80 | (point >> 6 * tail) & 0x3F)
    return 0


cdef int add_unescaped(Column out, const Token* token) except -1 nogil:
    cdef const uint8_t* at = token.text
    cdef const uint8_t* end = at + token.length
    cdef const uint8_t* backslash
    cdef const char* letters = b'"\\/bfnrt'
    cdef const char* meanings = b'"\\/\b\f\n\r\t'
    cdef const char* letter
    cdef int32_t point, low
    while True:
        backslash = <const uint8_t*>memchr(at, c'\\', end - at)
        if backslash == NULL or end - backslash < 2:
            return out.add(at, end - at)
        out.add(at, backslash - at)
        letter = <const char*>memchr(letters, backslash[1], 8)
        point = code_unit(backslash, end)
        if letter != NULL:
            point, at = meanings[letter - letters], backslash + 2
        elif point < 0:
            point, at = c'\\', backslash + 1
        else:
            at = backslash + 6
            low = code_unit(at, end)
            if 0xD800 <= point < 0xDC00 and 0xDC00 <= low < 0xE000:
                point, at = 0x10000 + ((point - 0xD800) << 10) + low - 0xDC00, at + 6
            elif 0xD800 <= point < 0xE000:
                point = 0xFFFD
        add_utf8(out, point)


cdef int add_text(Column out, const Token* token) except -1 nogil:
    """A string's characters, or any other value's JSON without white space."""
    cdef Cursor cursor = Cursor(token.text, token.text + token.length)
    cdef const uint8_t* first
    cdef Token string
    if token.escaped:
        return add_unescaped(out, token)
    if token.opener != c'{' and token.opener != c'[':
        return out.add(token.text, token.length)
    while peek(&cursor) >= 0:
        first = cursor.at
        if first[0] == c'"':
            read_string(&cursor, &string)
        else:
            cursor.at += 1
        out.add(first, cursor.at - first)
    return 0


cdef inline bint parse_decimal(const Token* token, Decimal* number) noexcept nogil:
    """Exact to a millionth, which a double is not at the size of a Unix time. Under 1e18 only."""
    cdef const uint8_t* at = token.text
    cdef const uint8_t* end = at + token.length
    cdef uint64_t whole = 0
    cdef int32_t millionths = 0, place = 100_000
    while at < end and is_digit(at[0]):
        whole = whole * 10 + (at[0] - c'0')
        at += 1
    if not 0 < at - token.text <= 18:
        return parse_any_decimal(token, number)
    at += at < end and at[0] == c'.'
    while at < end and place and is_digit(at[0]):
        millionths += place * (at[0] - c'0')
        place //= 10
        at += 1
    if at != end:
        return parse_any_decimal(token, number)
    number.whole, number.millionths = whole, millionths
    return True


cdef bint parse_any_decimal(const Token* token, Decimal* number) noexcept nogil:
    """Also takes a sign, an exponent, and digits to round away."""
    cdef const uint8_t* at = token.text
    cdef const uint8_t* end = at + token.length
    cdef bint negative = at < end and at[0] == c'-'
    cdef const uint8_t* first = at + negative
    cdef const uint8_t* last
    cdef Py_ssize_t places, exponent = 0, sign = 1
    cdef int64_t whole = 0
    cdef int32_t tenth_millionths = 0
    at = first
    while at < end and is_digit(at[0]):
        at += 1
    places = at - first
    if places == 0:
        return False
    if at < end and at[0] == c'.':
        at += 1
        while at < end and is_digit(at[0]):
            at += 1
    last = at
    if end - at >= 2 and at[0] | 32 == c'e':
        sign = -1 if at[1] == c'-' else 1
        at += 2 if at[1] in b"+-" else 1
        while at < end and is_digit(at[0]) and exponent < 1000:
            exponent = exponent * 10 + at[0] - c'0'
            at += 1
    if at != end:
        return False
    places += sign * exponent  # how many digits stand before the point
    at = first
    while places > -7:
        at += at < last and at[0] == c'.'
        if places > 0:
            if whole >= 100_000_000_000_000_000LL:
                return False
            whole = whole * 10 + (at[0] - c'0' if at < last else 0)
        else:
            tenth_millionths = tenth_millionths * 10 + (at[0] - c'0' if at < last else 0)
        at += at < last
        places -= 1
    sign = -1 if negative else 1
    number.whole, number.millionths = sign * whole, sign * ((tenth_millionths + 5) // 10)
    return True


cdef inline Token* as_whole(Token* token) noexcept nogil:
    """Shortens the number 7.0 to 7. A trace that went through a data frame has such ids."""
    cdef Py_ssize_t point = token.length - 2
    if token.opener == 0 and point > 0 and memcmp(token.text + point, b".0", 2) == 0:
        token.length = point
    return token


cdef inline bint parse_integer(const Token* token, int64_t* number) noexcept nogil:
    """Values from 2^63 to 2^64 keep their bits."""
    cdef bint negative = token.length > 0 and token.text[0] == c'-'
    cdef uint64_t value = 0, digit
    cdef Py_ssize_t at
    for at in range(negative, token.length):
        digit = <uint8_t>(token.text[at] - c'0')
        if digit > 9 or (at >= 19 and value > (UINT64_MAX - digit) // 10):
            return False
        value = value * 10 + digit
    number[0] = <int64_t>(0 - value if negative else value)
    return token.length > negative
