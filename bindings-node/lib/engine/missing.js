// Gives the mirrored clients' methods that nearcast lacks an error that says so, and what to do.
"use strict";

const OTHER_COMMANDS = "Only Pub/Sub, string keys, streams and scripts have methods";

/**
 * Each name stands for every spelling: `zRange_WithScores` for node-redis's `zRangeWithScores` and
 * `ZRANGE_WITHSCORES`, and for ioredis's `zrange` and `zrangeBuffer`.
 */
const COMMANDS_BY_ADVICE = {
  "There are no hashes: store JSON with set()": `
    hDel hExists hExpire hExpireAt hExpireTime hGet hGetAll hGetDel hGetEx hImport_Discard
    hImport_DiscardAll hImport_Prepare hImport_Set hIncrBy hIncrByFloat hKeys hLen hmGet hPersist
    hpExpire hpExpireAt hpExpireTime hpTTL hRandField hRandField_Count hRandField_Count_WithValues
    hScan hScan_NoValues hSet hSetEx hSetNX hStrLen hTTL hVals`,
  "There are no lists: for a queue, use a stream and jobs()": `
    blMove blMoveM blmPop blPop brPop brPopLPush lIndex lInsert lLen lMove lMoveM lmPop lPop
    lPop_Count lPos lPos_Count lPush lPushX lRange lRem lSet lTrim rPop rPop_Count rPopLPush rPush
    rPushX`,
  [OTHER_COMMANDS]: `
    acl_Cat acl_DelUser acl_DryRun acl_GenPass acl_GetUser acl_List acl_Load acl_Log acl_Log_Reset
    acl_Save acl_SetUser acl_Users acl_WhoAmI arCount arDel arDelRange arGet arGetRange arGrep
    arGrep_WithValues arInfo arInsert arLastItems arLen arMGet arMSet arNext arOp arRing arScan arSeek
    arSet asking auth backup_Abort backup_Cleanup backup_List backup_Seal backup_Start backup_Status
    bgRewriteAof bgSave bitCount bitField bitField_Ro bitOp bitPos bitRangeIntArray bless_Clear
    bless_Get bless_Scan bless_Set bzMove bzmPop bzPopMax bzPopMin client_Caching client_GetName
    client_GetRedir client_Id client_Info client_Kill client_List client_Pause client_SetName
    client_Tracking client_TrackingInfo client_Unblock client_Unpause cluster_AddSlots
    cluster_AddSlotsRange cluster_BumpEpoch cluster_CountKeysInSlot cluster_DelSlots
    cluster_DelSlotsRange cluster_Failover cluster_FlushSlots cluster_Forget cluster_GetKeysInSlot
    cluster_Info cluster_KeySlot cluster_Links cluster_Meet cluster_MyId cluster_MyShardId
    cluster_Nodes cluster_Replicas cluster_Replicate cluster_Reset cluster_SaveConfig cluster_SetSlot
    cluster_Slots command command_Count command_Docs command_GetKeys command_GetKeysAndFlags
    command_Info command_List config_Rewrite digest dump fCall fCall_Ro function_Delete function_Dump
    function_Flush function_Kill function_List function_List_WithCode function_Load function_Restore
    function_Stats geoAdd geoDist geoHash geoPos geoRadius geoRadius_Ro geoRadius_Ro_With
    geoRadius_Store geoRadius_With geoRadiusByMember geoRadiusByMember_Ro geoRadiusByMember_Ro_With
    geoRadiusByMember_Store geoRadiusByMember_With geoSearch geoSearch_With geoSearchStore getBit hello
    hotkeys_Get hotkeys_Reset hotkeys_Start hotkeys_Stop increx incrExByFloat info lastSave
    latency_Doctor latency_Graph latency_Histogram latency_History latency_Latest latency_Reset lcs
    lcs_Idx lcs_Idx_WithMatchLen lcs_Len memory_Doctor memory_Purge memory_Stats memory_Usage migrate
    module_List module_Load module_Unload move mSetEx object_Encoding object_Freq object_IdleTime
    object_RefCount pfAdd pfCount pfMerge randomKey readonly replicaOf restore role sAdd sAddEx sCard
    script_Debug sDiff sDiffCard sDiffStore select setBit sExpire sExpireAt sExpireTime sInter
    sInterCard sInterStore sIsMember sMembers smIsMember sMove sort sort_Ro sort_Store sPersist
    spExpire spExpireAt spExpireTime sPop sPop_Count spTTL sRandMember sRandMember_Count sRem sScan
    sTTL sUnion sUnionCard sUnionStore swapDb vAdd vCard vDim vEmb vEmb_Raw vGetAttr vInfo vLinks
    vLinks_WithScores vRandMember vRange vRem vSetAttr vSim vSim_WithScores wait xCfgSet xNack zAdd
    zAdd_Incr zCard zCount zDiff zDiff_WithScores zDiffStore zIncrBy zInter zInter_WithScores
    zInterCard zInterStore zLexCount zMove zMoveMember zmPop zmScore zPopMax zPopMax_Count zPopMin
    zPopMin_Count zRandMember zRandMember_Count zRandMember_Count_WithScores zRange zRange_WithScores
    zRangeByLex zRangeByScore zRangeByScore_WithScores zRangeStore zRank zRank_WithScore zRem
    zRemRangeByLex zRemRangeByRank zRemRangeByScore zRevRank zRevRank_WithScore zScan zScore zUnion
    zUnion_WithScores zUnionStore`,
};

const STOCK_CLIENT = "Keep the original client and a Redis server for it";

/**
 * A function, or a constructor, that only throws.
 * @param {string} name
 * @param {string} advice
 * @returns {any}
 */
function refusal(name, advice = STOCK_CLIENT) {
  // biome-ignore lint/complexity/useArrowFunction: `new` must reach the error too
  return function () {
    throw new TypeError(`nearcast has no ${name}. ${advice}.`);
  };
}

/** @param {string} names */
const split = (names) => names.trim().split(/\s+/);

/**
 * What one style of client lacks. In a string, spaces separate the names.
 * @typedef {object} Lacking
 * @property {string} passThrough The method that sends any command.
 * @property {(command: string) => string[]} spell
 * @property {string} commands Those that only this style has, or that `spell` gets wrong.
 * @property {string} methods Those that are no command.
 * @property {string[]} [modules] Each holds the commands of a server's module.
 */

/**
 * Puts the refusals behind a class's own methods, where so many do not slow the search for a real one.
 * @param {object} prototype
 * @param {Lacking} lacking
 */
function defineMissing(prototype, { passThrough, spell, commands, methods, modules = [] }) {
  const refusals = Object.create(Object.getPrototypeOf(prototype));
  const remedy = `On a redis:// address, ${passThrough}() runs any command of the server's`;
  for (const [cause, names] of [...Object.entries(COMMANDS_BY_ADVICE), [OTHER_COMMANDS, commands]]) {
    const advice = `${cause}. ${remedy}`;
    for (const name of split(names).flatMap(spell)) refusals[name] ??= refusal(`${name}()`, advice);
  }
  for (const name of split(methods)) refusals[name] = refusal(`${name}()`);
  for (const module of modules) {
    /** @type {ProxyHandler<{}>["get"]} */
    const get = (target, name) =>
      Reflect.get(target, name) ?? (typeof name === "string" ? refusal(`${module}.${name}()`) : undefined);
    refusals[module] = new Proxy({}, { get });
  }
  Object.setPrototypeOf(prototype, refusals);
}

module.exports = { defineMissing, refusal };
