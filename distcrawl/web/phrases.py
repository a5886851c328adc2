"""What false pages and copies say, in many languages. No phrase sets a page aside by itself.

The patterns are for text in lower case. They are compiled when a page first needs them.
"""

import re
from functools import cache

# Asked of every page. With a plain letter at the start of each phrase, the search is much quicker.
MISSING = r"""
    404(?<!\d404)(?!\d) | not (?:be )?found | n['’o]t (?:seem to )?(?:find|exist|be found)
    | no longer (?:exist|available) | no such | nothing (?:was )?(?:found|here)
    | page (?:is )?(?:missing|unavailable|gone) | been (?:removed|deleted) | was (?:removed|deleted)
    | nicht (?:mehr )?(?:gefunden|finden|vorhanden|verfügbar)
    | existiert (?:leider )?nicht | gibt es (?:leider )?nicht | introuvable
    | non (?:été )?trouv | pas (?:été )?trouv
    | n['’]existe p | no (?:se ha |se |fue |hemos )?(?:encontr|encuentra|existe|trobat)
    | não (?:foi )?(?:encontr|existe) | non (?:è stata )?(?:trovat|esiste)
    | niet (?:gevonden|vinden) | bestaat niet | hittades inte | finns inte | inte hitta
    | ikke (?:fundet|funnet|finde) | f(?:indes|innes|ant) ikke | ei (?:löy|leitud)
    | nie (?:została? )?(?:znalezion|odnalezion|istnieje) | nenalezen | nenájden | neexistuje
    | nem (?:található|létezik) | nu (?:a fost găsit|există) | nije pronađen | ni mogoče najti
    | nerast | nav atrast | bulunamad | mevcut değil | δεν? βρέθηκε | δεν υπάρχει
    | не (?:найден|существует|знайден|існує|е намерен) | није пронађен | לא נמצא | غير موجود
    | لم يتم العثور | یافت نشد | پیدا نشد | नहीं मिल | পাওয়া যায়নি
    | tidak (?:dapat )?(?:ditemukan|dijumpai|ditemui) | không (?:tìm thấy|tồn tại) | ไม่พบ
    | haupatikani | haukupatikana | 見つかり | 存在しません | 不存在 | 找不到 | 未找到
    | 찾을 수 없 | 존재하지 않
    | who(?<!\wwho)[ou]+ps\b | o(?<!\wo)[ou]+ps\b | hopp(?<!\whopp)(?:la|san)\b
"""
BOT_CHECK = r"""
    check(?:ing)? (?:your|the) (?:browser|connection)
    | (?:are|re) (?:you )?(?:a |not a )?(?:human|robot|bot)\b | not a (?:ro)?bot
    | (?:security|browser|bot) (?:check|verification)
    | (?:unusual|automated) (?:traffic|requests|access) | human verification
    | verifying (?:you|that) | pardon our interruption | press (?:&|and) hold
    | javascript and cookies | ddos | ein mensch | kein (?:ro)?bot
    | browser wird (?:über|ge)prüft | überprüfung ihres | sicherheits(?:über)?prüfung
    | êtes (?:bien )?(?:un )?(?:être )?humain | pas un robot | vérification de (?:votre|sécurité)
    | (?:eres|es|é|sei) (?:un |um )?(?:ser |essere )?h?umano | geen robot
    | (?:no|não|non|inte|ikke) (?:soy|eres|es|sou|é|sono|sei|är|er) (?:un|um|en) rob[oô]
    | (?:comprobando|verificando) (?:tu|su|o seu|seu) navegador
    | (?:verifica|controllo) del browser | een mens | människa | człowiekiem | robotem
    | robot (?:değil|olmadığ) | insan olduğ | не робот | вы человек
    | проверка (?:вашего )?браузера | ви людина | لست روبوت | أنك إنسان | bukan robot
    | không phải (?:là )?(?:người máy|robot) | 人間であること | ロボットでは | ブラウザを確認
    | 人机验证 | 安全验证 | 是真人 | 不是机器人 | 检查您的浏览器 | 安全驗證 | 로봇이 아
    | 사람인지 | 访问验证 | 滑动验证 | 完成验证
"""
WAITING = r"""
    javascript | \.\.\.$ | …$ | loading | please wait | lädt | geladen | chargement | cargando
    | carregando | caricamento | ładowanie | yükleniyor | загрузка | 読み込み | 加载 | 載入
    | 로딩 | laddar | ladataan | indlæser | laster inn | načít | betölt | se încarcă | φόρτωση
    | завантаження | טוען | التحميل | memuat | đang tải | กำลังโหลด
"""
FORWARDING = r"""
    redirect | moved | forward | weiter(?:ge)?leit | umgezogen | verschoben | redirig | déplacé
    | déménagé | redirecion | reindirizz | doorgestuurd | verhuisd | przekierow | přesměrov
    | yönlendir | omdiriger | перенаправ | переадрес | переехал | 移動 | 移転 | 転送
    | リダイレクト | 跳转 | 重定向 | 이동
"""
# All that a link says, if it logs out or fills a cart.
COMMAND = r"""
    ^(?:(?:log|sign) ?(?:out|off) | add to (?:cart|basket|bag|wish ?list|favou?rites) | abmelden
    | ausloggen | in den (?:warenkorb|einkaufswagen) | (?:se )?déconne(?:xion|cter)
    | ajouter au panier | cerrar sesión | (?:añadir|agregar) (?:al carrito|a la cesta) | sair
    | adicionar ao carrinho | esci | aggiungi al carrello | uitloggen | in winkelwagen
    | logga ut | logg? u[dt] | lägg i varukorg(?:en)? | kirjaudu ulos | lisää ostoskoriin
    | wyloguj(?: się)? | (?:dodaj )?do koszyka | odhlásit se | do košíku | çıkış yap
    | sepete ekle | выйти | выход | вийти | (?:добавить )?в корзину | تسجيل الخروج
    | أضف إلى السلة | đăng xuất | thêm vào giỏ(?: hàng)? | ออกจากระบบ | ログアウト
    | カートに(?:入れる|追加) | 退出登录 | 登出 | 加入购物车 | 加入購物車 | 로그아웃
    | 장바구니 담기)$
"""
# Beside a figure that changes while the page stays what it is.
STAMP = r"""
    \b(?:views?|viewed|viewing|visits|visitors?|visited|hits|reads|comments?|likes|shares)\b
    | \b(?:online|ago|printed|generated|rendered|retrieved|accessed|updated|modified|cached)\b
    | \bread \d | (?:server|current) time | request id | aufrufe | besucher | zugriffe | gelesen
    | kommentar | gedruckt | generiert | aktualisiert | abgerufen | \bvor \d | \bvues\b
    | visiteurs | commentaire | imprimé | généré | mise? à jour | il y a \d | visit[ae]s | visualiz
    | lecturas | coment[aá]ri | impress?o | ge(?:ne)?rad[ao] | (?:ac?tualiza|aggiorna)[dt]
    | \bhace \d | commenti | stampato | weergaven | bekeken | reacties | bijgewerkt | visningar
    | wyświetle | odsłon | komentar | aktualiz | zobrazení | görüntülen | okunma | yorum
    | güncellen | просмотр | перегляд | комментар | обновлен | مشاهد | بازدید | dilihat | dibaca
    | lượt xem | เข้าชม | ความคิดเห็น | 浏览 | 瀏覽 | 阅读 | 閱讀 | 点击 | 點擊 | 访问 | 评论
    | 更新 | 打印 | 閲覧 | アクセス数 | コメント | 印刷 | 조회 | 댓글
"""
# What a site adds to the headline of a page's other rendering.
RENDERING = r"""
    \b(?:print(?:er|able|out)?|amp|mobile?|text[- ]only)\b | druck | imprim | impress?(?:ión|ão)
    | stampa | afdruk | printversie | utskrift | druku | tisk | yazdır | печат | друку | طباعة
    | cetak | bản in | พิมพ์ | 打印 | 列印 | 印刷 | 手机版 | 인쇄
"""
# The words around those.
VERSION = r"""
    \b(?:versi[oóã]\w* | view | friendly | page | this | for | pour | para | per | wersja | verze
    | версия | версія | для)\b | نسخة
"""
# Words of a headline that name no subject.
GENERIC = r"""
    \b(?:produ[ckt] | prodott | arti[ck] | artícul | d[eé]tail | detal | dettagl | descri
    | beschr | overview | übersicht | info | offer | angebot | order | shop | store | товар
    | описан | ürün)\w*
    | \b(?:items? | your | this | that | with | from | about | what | more | have | will)\b
    | 商品 | 产品 | 產品 | 製品 | 详情 | 詳細 | 상품 | 제품 | สินค้า
"""


def says(phrases: str, text: str) -> bool:
    return bool(_compiled(phrases).search(text.lower()))


def without(phrases: str, text: str) -> str:
    return _compiled(phrases).sub(" ", text.lower())


@cache
def _compiled(phrases: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\s+\| ", "|", phrases.strip()))
