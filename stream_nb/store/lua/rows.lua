-- Works out new rows, and the totals that depend on old ones. Writes nothing. The twin of rows.py.
-- A row is {created, class, occurrences, documents, class, ...}, in order of class.
local totals, histograms = {}, {}

local function totals_of(key)
  local namespace = string.byte(key) == 255 and string.match(key, '^\255[^\255]*\255') or ''
  totals[namespace] = totals[namespace] or { namespace = namespace, rows = 0, classes = {} }
  return totals[namespace]
end

local function start_class(total, class)
  local sums = { 0, 0, 0, false } -- occurrences, presences, distinct rows, histogram
  if total.namespace == '' then
    local stored = redis.call('HGET', KEY.histograms, digits(class))
    -- The entry for 0 keeps cmsgpack from taking the table for an array.
    sums[4] = stored and cmsgpack.unpack(stored) or { [0] = 0 }
    histograms[class] = sums[4]
  end
  total.classes[class] = sums
  return sums
end

-- Adds to one class in a row, searching from `at`. Returns where the next search may start.
local function add(row, at, total, class, occurrences, documents)
  local found = row[at]
  while found and found < class do
    at = at + 3
    found = row[at]
  end
  local sums = total.classes[class] or start_class(total, class)
  local before, after = 0, documents
  if found == class then
    before = row[at + 2]
    after = before + documents
    if after > 0 then
      row[at + 1], row[at + 2] = row[at + 1] + occurrences, after
    else
      occurrences, after = -row[at + 1], 0
      for _ = 1, 3 do table.remove(row, at) end
      sums[3] = sums[3] - 1
    end
  elseif documents > 0 then
    if found then
      for i = #row, at, -1 do row[i + 3] = row[i] end
    end
    row[at], row[at + 1], row[at + 2] = class, occurrences, documents
    sums[3] = sums[3] + 1
  else
    return at
  end
  sums[1], sums[2] = sums[1] + occurrences, sums[2] + after - before
  local histogram = sums[4]
  if histogram then
    if before > 0 then
      local left = (histogram[before] or 1) - 1
      histogram[before] = left > 0 and left or nil
    end
    if after > 0 then histogram[after] = (histogram[after] or 0) + 1 end
  end
  return at
end

local function fold(row, total, folds)
  local old = { unpack(row) }
  for at = 2, #old, 3 do
    if folds[old[at]] then
      add(row, 2, total, old[at], -old[at + 1], -old[at + 2])
      add(row, 2, total, folds[old[at]], old[at + 1], old[at + 2])
    end
  end
end

local function changed_rows(keys, widths, numbers, folds, version)
  local values, n, folding = get_many('rows', keys), 0, next(folds)
  local pack, read, byte, words = cmsgpack.pack, cmsgpack.unpack, string.byte, totals_of('')
  for i = 1, #keys do
    local old = values[i]
    local row = old == '' and { version, nil, nil, nil } or read(old)
    local total, at = byte(keys[i]) == 255 and totals_of(keys[i]) or words, 2
    if folding then fold(row, total, folds) end
    for _ = 1, widths[i] do
      local guard = numbers[n + 4]
      if guard == 0 or row[1] <= guard then
        at = add(row, at, total, numbers[n + 1], numbers[n + 2], numbers[n + 3])
      end
      n = n + 4
    end
    if row[2] then
      values[i] = pack(row)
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
      local row, total = cmsgpack.unpack(value), totals_of(keys[i])
      for at = #row - 2, 2, -3 do add(row, at, total, row[at], -row[at + 1], -row[at + 2]) end
      total.rows = total.rows - 1
      erased[#erased + 1] = keys[i]
    end
  end
  return erased
end
