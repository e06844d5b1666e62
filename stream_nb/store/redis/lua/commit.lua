-- A commit that adds its changes to the rows here.
if not is_current() then return out_of_force() end
local policy = not request.frees and unsafe_policy()
if policy then return policy end
if is_repeated() then return 'repeated' end
if must_wait(request.writer, request.waits) then return 'wait' end
if not holds(request.assumes) then return 'conflict' end

local version, parent, time = read_state()
version = version + 1
local rows = changed_rows(request.rows, request.widths, request.numbers, request.folds, version)
local erased = erased_rows(request.erase[1], request.erase[2])
local derived, moves = changed_totals()
local classes, histograms = changed_histograms(moves)
local learned, prefix = request.learned, struct.pack('>I' .. VERSION_BYTES, version)
local entries = learned[2]
for i = 1, #entries do entries[i] = prefix .. entries[i] end

put_many('rows', request.rows, rows)
call_in_steps('HDEL', KEY.rows, erased)
put_many('ledger', learned[1], entries)
for name, entries in pairs(request.writes) do put_many(name, entries[1], entries[2]) end
put_many('histograms', classes, histograms)
if request.spaced ~= '' then table.insert(erased, 1, request.spaced) end
local counters = add_to_counters(request.counters, derived)
finish(version, parent, time, table.concat(erased, ' '), counters)
if parent ~= request.planned_on then return 'done' end
-- So that the writer need not read back what it has made.
return 'done' .. cmsgpack.pack({ version, math.max(time, request.time), counters, get_many('counters', counters) })
