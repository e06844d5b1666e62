-- Works out new rows, and the totals that depend on old ones. Writes nothing. rows.py does the same in the client.
-- Here a row is {width, created, class, occurrences, documents, class, ...}; row_format.py gives its bytes.
local byte, pack, read, largest = string.byte, struct.pack, struct.unpack, math.max
local HEAD, MOST = 1 + VERSION_BYTES, 6002 -- a call takes and gives under 8,000 values
local HEAD_FORMAT, formats, totals = '<BI' .. VERSION_BYTES, {}, {}

local function format_of(width, numbers)
  local format = HEAD_FORMAT .. string.rep('I' .. width, numbers)
  formats[8 * numbers + width] = format
  return format
end

local function decode(value)
  local width = byte(value)
  local numbers = (#value - HEAD) / width
  if width > 7 or numbers <= 0 or numbers % 3 ~= 0 then error('a row cannot be read') end
  local at_once = numbers + 2 < MOST and numbers or MOST - 2
  local row = { read(formats[8 * at_once + width] or format_of(width, at_once), value) }
  local at = row[at_once + 3]
  for i = at_once + 3, numbers + 2 do row[i], at = read('<I' .. width, value, at) end
  row[numbers + 3] = nil
  return row
end

local function encode(row)
  local size, width = #row, 1
  local at_once = size < MOST and size or MOST
  local top = largest(unpack(row, 3, at_once))
  for i = at_once + 1, size do top = largest(top, row[i]) end
  while top >= 256 do width, top = width + 1, top / 256 end
  row[1] = width
  local value = pack(formats[8 * (at_once - 2) + width] or format_of(width, at_once - 2), unpack(row, 1, at_once))
  if size == at_once then return value end
  local parts = { value }
  for i = at_once + 1, size do parts[#parts + 1] = pack('<I' .. width, row[i]) end
  return table.concat(parts)
end

-- Per namespace: the change in rows, and per class that in occurrences and in rows by their document count
-- (plus one, which keeps the commonest counts in Lua's arrays).
local function totals_of(key)
  local namespace = byte(key) == 255 and string.match(key, '^\255[^\255]*\255') or ''
  totals[namespace] = totals[namespace] or { rows = 0, occurrences = {}, moves = {} }
  return totals[namespace]
end

-- Applies the changes in numbers[first..last], four numbers each, in order of class.
local function change(row, total, numbers, first, last)
  local at, sums, all_moves = 3, total.occurrences, total.moves
  for n = first, last, 4 do
    local class, occurrences, after, guard = numbers[n], numbers[n + 1], numbers[n + 2], numbers[n + 3]
    if guard == 0 or row[2] <= guard then
      local found, before = row[at], 0
      while found and found < class do
        at = at + 3
        found = row[at]
      end
      if found == class then
        before = row[at + 2]
        after = before + after
        if after > 0 then
          row[at + 1], row[at + 2] = row[at + 1] + occurrences, after
        else
          occurrences, after = -row[at + 1], 0
          for _ = 1, 3 do table.remove(row, at) end
        end
      elseif after > 0 then
        if found then
          for i = #row, at, -1 do row[i + 3] = row[i] end
        end
        row[at], row[at + 1], row[at + 2] = class, occurrences, after
      else
        occurrences, after = 0, 0
      end
      local moves = all_moves[class]
      if not moves then
        moves = {}
        all_moves[class], sums[class] = moves, 0
      end
      sums[class] = sums[class] + occurrences
      moves[before + 1] = (moves[before + 1] or 0) - 1
      moves[after + 1] = (moves[after + 1] or 0) + 1
    end
  end
end

-- Takes the classes that `chosen` has as keys out of a row, or all of them, in one pass. Returns their cells.
local function take_out(row, total, chosen)
  local out, size, to, sums, all_moves = {}, #row, 3, total.occurrences, total.moves
  for at = 3, size, 3 do
    local class, occurrences, documents = row[at], row[at + 1], row[at + 2]
    if chosen and not chosen[class] then
      row[to], row[to + 1], row[to + 2], to = class, occurrences, documents, to + 3
    else
      local moves = all_moves[class] or {}
      all_moves[class], sums[class] = moves, (sums[class] or 0) - occurrences
      moves[documents + 1] = (moves[documents + 1] or 0) - 1
      moves[1] = (moves[1] or 0) + 1
      if chosen then out[#out + 1] = { chosen[class], occurrences, documents, 0 } end
    end
  end
  for at = size, to, -1 do row[at] = nil end
  return out
end

-- Adds the counts of each class in `folds` to the class that it names.
local function fold(row, total, folds)
  local cells, numbers = take_out(row, total, folds), {}
  table.sort(cells, function(a, b) return a[1] < b[1] end)
  for i, cell in ipairs(cells) do
    for n = 1, 4 do numbers[4 * (i - 1) + n] = cell[n] end
  end
  change(row, total, numbers, 1, #numbers)
end

local function changed_rows(keys, widths, numbers, folds, version)
  local values, last, words = get_many('rows', keys), 0, totals_of('')
  local folding = next(folds)
  for i = 1, #keys do
    local old, first = values[i], last + 1
    local row = old == '' and { 0, version, nil, nil, nil } or decode(old)
    local total = byte(keys[i]) == 255 and totals_of(keys[i]) or words
    if folding then fold(row, total, folds) end
    last = last + 4 * widths[i]
    change(row, total, numbers, first, last)
    if row[3] then
      values[i] = encode(row)
      if old == '' then total.rows = total.rows + 1 end
    elseif old ~= '' then
      values[i] = ''
      total.rows = total.rows - 1
    end
  end
  return values
end

local function erased_rows(keys, assumed)
  local erased = {}
  for i, value in ipairs(get_many('rows', keys)) do
    if value ~= '' and value == assumed[i] then
      local total = totals_of(keys[i])
      take_out(decode(value), total)
      total.rows = total.rows - 1
      erased[#erased + 1] = keys[i]
    end
  end
  return erased
end

-- A class's moves as `changed_histograms` takes them, or nil if they cancel out.
local function in_order(class, moves)
  local counts, changes = {}, {}
  for at, rows in pairs(moves) do
    if at > 1 and rows ~= 0 then counts[#counts + 1] = at - 1 end
  end
  table.sort(counts)
  for i, documents in ipairs(counts) do changes[i] = moves[documents + 1] end
  return counts[1] and { class, counts, changes }
end

-- The changes to counters by name, and to histograms.
local function changed_totals()
  local counters, histograms = {}, {}
  for namespace, total in pairs(totals) do
    counters['rows::' .. namespace] = digits(total.rows)
    for class, moves in pairs(total.moves) do
      local suffix, presences = digits(class) .. ':' .. namespace, 0
      for at, rows in pairs(moves) do presences = presences + (at - 1) * rows end
      counters['occurrences:' .. suffix] = digits(total.occurrences[class])
      counters['presences:' .. suffix] = digits(presences)
      counters['distinct:' .. suffix] = digits(-(moves[1] or 0))
      if namespace == '' then histograms[#histograms + 1] = in_order(class, moves) end
    end
  end
  return counters, histograms
end
