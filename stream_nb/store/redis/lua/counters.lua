-- One step of a scan of the counters, with the changes to them since the step before.
if not is_current() then return nil end
local version, stamp = read_state()
local changes = { {}, {} }
if request.kept then changes = counter_changes(version, stamp) end
if not changes then return nil end
local page = redis.call('HSCAN', KEY.counters, request.cursor, 'COUNT', STEP_KEYS)
return cmsgpack.pack({ version, stamp, changes, page[1], page[2] })
