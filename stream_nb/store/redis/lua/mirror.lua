-- Brings a client's mirror to the present version, reads rows for it, and asks for a turn to commit.
if not is_current() then return out_of_force() end
if is_repeated() then return 'repeated' end
local version, stamp = read_state()

local log = {}
if stamp ~= request.stamp then log = logged_rows(request, version, LOG_MAX_BYTES) end

local has_rows = redis.call('EXISTS', KEY.rows) == 1
local values = has_rows and get_some('rows', request.rows, STEP_BYTES) or {}
return cmsgpack.pack({ request.wants_turn and take_turn(request.writer), version, stamp, has_rows, log, values })
